import json

from tf_summarizer.data.reading import ReadReport, iter_records


def write(path, content):
    """Text, bytes, or rows as JSON Lines."""
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(source, **options):
    """The records and the report."""
    report = ReadReport()
    return list(iter_records(source, report=report, **options)), report


def pairs(source, **options):
    return [(record["document"], record["summary"]) for record in read(source, **options)[0]]
