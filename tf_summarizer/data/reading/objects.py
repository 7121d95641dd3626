"""Tables held in Python. They are known by their methods, so that none of their libraries is imported."""

from collections.abc import Iterator, Mapping
from typing import Any

from tf_summarizer.data.reading.json_files import unwrap
from tf_summarizer.data.reading.rows import Needs, Row, listing, numbered_rows, refusing
from tf_summarizer.data.reading.tables import refuse_repeated_names
from tf_summarizer.errors import InputError

_BATCH_ROWS = 1024


def read_table_object(source: Any, needs: Needs) -> Iterator[Row] | None:
    """The rows of a dict, a DataFrame, an Arrow table or a tf.data.Dataset; None for anything else."""
    kind = type(source)
    if isinstance(source, Mapping):  # Of columns, or one row.
        if source and all(hasattr(split, "column_names") for split in source.values()):
            raise InputError(f"the dataset has the splits {listing(source)}; pass one, as in data['train']")
        rows = unwrap(source, needs)
        return numbered_rows("<dict>", [source] if rows is None else rows)
    if hasattr(kind, "itertuples"):
        return numbered_rows("<DataFrame>", _pandas_fields(source, needs))
    if hasattr(kind, "iter_rows") and hasattr(kind, "columns"):
        return numbered_rows("<DataFrame>", source.iter_rows(named=True))
    if hasattr(kind, "to_batches"):
        batches = source.to_batches(_BATCH_ROWS)
        return numbered_rows("<Table>", (fields for batch in batches for fields in batch.to_pylist()))
    if hasattr(kind, "as_numpy_iterator"):
        return numbered_rows("<tf.data>", _tf_elements(source, needs))
    return None


def _pandas_fields(frame: Any, needs: Needs) -> Iterator[dict[str, Any]]:
    index_name = frame.index.name
    if index_name is not None and needs.wants(index_name) and index_name not in frame.columns:
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    refuse_repeated_names("<DataFrame>", names, needs)
    for cells, gaps in zip(frame.itertuples(index=False, name=None), frame.isna().to_numpy(), strict=True):
        yield {name: None if gap else cell for name, cell, gap in zip(names, cells, gaps, strict=True)}


def _tf_elements(dataset: Any, needs: Needs) -> Iterator[Any]:
    import tensorflow as tf

    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("the tf.data.Dataset never ends; remove .repeat(), and set train.epochs instead")
    spec = dataset.element_spec
    ranks = [part.shape.rank for part in tf.nest.flatten(spec)]
    lists_by_name = isinstance(spec, Mapping) and any(
        name in ("sentences", "references") and part.shape.rank == 1 for name, part in spec.items()
    )
    with refusing("the tf.data.Dataset could not be read", "make it give one row at a time"):
        if all(ranks) and not lists_by_name:
            needs.report.note("the tf.data.Dataset has no scalar field, so it was taken to be batched")
            dataset = dataset.unbatch()
        for element in dataset:
            yield tf.nest.map_structure(_from_tensor, element)


def _from_tensor(tensor: Any) -> Any:
    if hasattr(tensor, "to_list"):
        return tensor.to_list()
    return tensor.numpy() if hasattr(tensor, "numpy") else None
