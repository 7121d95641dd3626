"""Parquet files and Hugging Face datasets, of which only the columns in use are loaded."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Needs, Row, brief, listing, refusing
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.extras import import_extra

_PREFIX = "hf:"
_BATCH_ROWS = 64
_TEXT = re.compile(r"^(?!struct|map|.*binary).*string")  # A type, such as list<item: string>.
# The name may be a Windows path, with a colon of its own.
_SPEC = re.compile(r"hf:(?P<name>(?:[A-Za-z]:[\\/])?[^:]+)(?::(?P<config>[^:]+))?:(?P<split>[^:]+)")


def read_parquet(path: Path, needs: Needs) -> Iterator[Row]:
    import pyarrow.parquet

    name, fix = brief(path), "unpack it if it is compressed, or write it again"
    # Opened here, as the library cannot open a name that is not UTF-8.
    with refusing(f"{name} is not readable Parquet", fix), path.open("rb") as content:
        file = pyarrow.parquet.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
        yield from _rows(name, file.schema_arrow, partial(_parquet_rows, file, name), needs)


def _parquet_rows(file: Any, name: str, columns: list[str]) -> Iterator[Any]:
    rows_before = 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        size = group.total_byte_size  # Not by column: pyarrow aborts on a column's damaged metadata.
        if size > limits.MAX_ROW_BYTES * max(group.num_rows, 1):
            raise limits.row_too_long(f"{name}:{rows_before + 1}")
        # Equal values are stored once, so each row could be as large as the whole group.
        batch_rows = max(1, min(_BATCH_ROWS, 4 * limits.MAX_ROW_BYTES // max(size, 1)))
        yield from file.iter_batches(batch_rows, row_groups=[index], columns=columns, use_threads=False)
        rows_before += group.num_rows


def _rows(
    origin: str, schema: Any, load: Callable[[list[str]], Iterator[Any]], needs: Needs
) -> Iterator[Row]:
    """Other columns may hold images or vectors, so they are loaded only for an output."""
    blank = dict.fromkeys(schema.names)
    read = [each.name for each in schema if needs.wants(each.name) or _TEXT.search(str(each.type))]
    number = 0
    for batch in load(schema.names if needs.every_column else read or schema.names[:1]):
        for index, fields in enumerate(batch.select(read).to_pylist()):
            number += 1
            stored = {name: batch[name][index] for name in blank} if needs.every_column else None
            yield Row(origin, number, blank | fields, stored=stored, metadata=schema.metadata)


def is_dataset(source: str) -> bool:
    return source.startswith(_PREFIX) or _is_saved_dataset(source)


def _is_saved_dataset(folder: str) -> bool:
    def has(name: str) -> bool:
        return os.path.isfile(os.path.join(folder, name))

    return has("dataset_dict.json") or (has("state.json") and has("dataset_info.json"))


def read_dataset(source: str, needs: Needs) -> Iterator[Row]:
    origin = brief(source)
    if not source.startswith(_PREFIX):
        name, config, split = source, None, None
    elif spec := _SPEC.fullmatch(source):
        name, config, split = spec.group("name", "config", "split")
    else:
        raise InputError(f"{origin} does not name a dataset and a split; write hf:NAME[:CONFIG]:SPLIT")

    def batches(columns: list[str]) -> Iterator[Any]:
        return dataset.with_format("arrow", columns=columns).iter(_BATCH_ROWS)

    with refusing(f"{origin} could not be loaded", "check its name, config and split, and your access to it"):
        dataset = _load(name, config, split)
        yield from _rows(origin, dataset.data.schema, batches, needs)


def _load(name: str, config: str | None, split: str | None) -> Any:
    datasets = import_extra("datasets", "datasets")
    if int(datasets.__version__.split(".")[0]) < 4:
        raise InputError("datasets before version 4 can run a dataset's code; run: pip install -U datasets")
    if not _is_saved_dataset(name):
        return datasets.load_dataset(name, config, split=split)
    saved = datasets.load_from_disk(name)
    if not isinstance(saved, datasets.DatasetDict):
        return saved
    if split is None and len(saved) == 1:
        split = next(iter(saved))
    if split not in saved:
        folder = brief(name)
        raise InputError(f"{folder} has the splits {listing(saved)}; name one, as in hf:{folder}:SPLIT")
    return saved[split]
