"""Damaged files of every format give records or a one-line InputError, in bounded memory."""

import gzip
import io
import json
import random
import tracemalloc

import pandas as pd
import pytest

from tests.reading.support import read, write
from tests.reading.test_read_documents import MARKED_UP, pdf_file
from tests.reading.test_read_layouts import CHATS
from tf_summarizer.config import Data
from tf_summarizer.data.reading import tfrecords
from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.predictions import read_predictions

ROWS = [
    {"id": 1, "text": 'Één, "two".\nThree.', "summary": ["First part.", "Second part."], "labels": [0, 1]},
    {"id": 2, "text": "Four; five.", "summary": ["Six."], "labels": [1]},
]
TABLE = pd.DataFrame(ROWS)
SPLINTERS = [
    *(bytes([byte]) for byte in b"\"',;\t|\n\r{}[]:\\#\0\xff\xe8\x1a"),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\\ud83d",
        b"null",
        b"NaN",
        b"1e999",
        b"9" * 5000,
        b"[" * 3000,
        b"[]",
        b"{}",
    ),
    *(b"sep=", b"```", b"//", b"@highlight", b'"text"', b'"summary":', b'{"role":1}'),
]


def saved(save):
    content = io.BytesIO()
    save(content)
    return content.getvalue()


def tfrecord():
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    features = (
        field(1, field(1, name) + field(2, field(1, field(1, b"Words.")))) for name in (b"text", b"tgt")
    )
    example = field(1, b"".join(features))
    parts = (len(example).to_bytes(8, "little"), example)
    return b"".join(part + tfrecords._checksum(part) for part in parts) * 2


SEEDS = {
    "a.csv": lambda: ("Title\n\n" + TABLE.to_csv()).encode(),
    "a.tsv": lambda: TABLE.to_csv(sep="\t").encode("cp1252"),
    "wide.csv": lambda: TABLE.to_csv().encode("utf-16"),
    "a.csv.gz": lambda: gzip.compress(TABLE.to_csv().encode(), mtime=0),
    "a.jsonl": lambda: TABLE.to_json(orient="records", lines=True).encode(),
    "array.json": lambda: json.dumps(ROWS, indent=1).encode(),
    "columns.json": lambda: TABLE.to_json().encode(),
    "split.json": lambda: TABLE.to_json(orient="split").encode(),
    "chats.jsonl": lambda: "\n".join(map(json.dumps, CHATS[:3])).encode(),
    "a.story": lambda: b"-LRB- A -RRB- b.\n\n@highlight\n\nC",
    "a.source": lambda: b"One.\nTwo.\n",
    "a.tfrecord": tfrecord,
    "a.xlsx": lambda: saved(TABLE.to_excel),
    **MARKED_UP,
    "a.pdf": lambda: pdf_file("Words."),
}


def damaged(content, generator):
    for _ in range(generator.randint(1, 4)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 0, 1, 1, 8, len(content)])
        patch = generator.choice([b"", generator.randbytes(1), content[start:end] * 2, *SPLINTERS])
        content = content[:start] + patch + content[end:]
    return content


def check(reading):
    try:
        result = reading()
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert json.dumps(result, ensure_ascii=False).encode()


@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_gives_records_or_one_line(tmp_path, name, rounds=60):
    seed, generator = SEEDS[name](), random.Random(name)
    path = write(tmp_path / name, seed)
    write(tmp_path / "a.target", "1\n2\n")
    assert read(path, need_target=False)[0]
    read(write(tmp_path / "legacy.txt", "Déjà vu".encode("cp1252")), need_target=False)  # Loads the detector.
    tracemalloc.start()
    try:
        for _ in range(rounds):
            write(path, damaged(seed, generator))
            kind = generator.choice(["pairs", "pairs", "sentences", "dialogs", "reviews"])
            check(lambda kind=kind: read(path, kind=kind, need_target=generator.random() < 0.5)[0])
            check(lambda: [each.text for each in read_predictions(str(path), Data())])
        assert tracemalloc.get_traced_memory()[1] < 200_000_000
    finally:
        tracemalloc.stop()


def test_any_path_and_slice_gives_records_or_one_line(tmp_path):
    generator = random.Random(0)
    write(tmp_path / "a" / "src.txt", "One.\nTwo.\n")
    write(tmp_path / "a" / "b.jsonl", ROWS)
    parts = [*"*?[]:%-19 \n\0", "**", "/a", "/b.jsonl", "/src.txt", "[:1]", "[-50%:]", "9" * 20, "\udce9"]
    for _ in range(500):
        source = f"{tmp_path}/" + "".join(generator.choices(parts, k=generator.randint(0, 6)))
        check(lambda source=source: read(source, need_target=False)[0])
