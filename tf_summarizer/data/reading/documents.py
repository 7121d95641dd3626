"""Word and PDF files, each one document."""

import io
from collections.abc import Iterator

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, Row, refusing
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.errors import InputError


def read_word_or_pdf(file: Bytes, kind: str, identifier: str | None, request: Request) -> Iterator[Row]:
    label, read = ("PDF", _pages) if kind == "pdf" else ("Word file", _paragraphs)
    parts, size = [], 0
    fix = "save it again without a password, or extract its text to a .txt file"
    with refusing(f"{file.name} is not a readable {label}", fix):
        try:
            texts = read(file.whole())
        except ModuleNotFoundError as error:
            raise InputError(f"{file.name} is a {label}; run: pip install '.[documents]'") from error
        for part in texts:
            parts.append(part.strip())
            size += len(part)
            if size > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(f"{file.name}:1")
    if kind == "pdf" and not all(parts):
        blank = f"{parts.count('')} of its {len(parts)} pages"
        request.report.warn(f"{file.name} has no text on {blank}; if they are scans, run OCR on it first")
    # A sentence may run on to the next page, but never into the next paragraph.
    text = ("\n" if kind == "pdf" else "\n\n").join(filter(None, parts))
    yield Row(file.name, 1, {"id": identifier, "document": text}, has_columns=False)


def _pages(content: io.BytesIO) -> Iterator[str]:
    import pypdf

    return (page.extract_text() for page in pypdf.PdfReader(content).pages)


def _paragraphs(content: io.BytesIO) -> Iterator[str]:
    import docx

    # The library's own list of paragraphs leaves out tables, form fields and tracked insertions.
    paragraphs = docx.Document(content).element.body.xpath(".//w:p[not(ancestor::w:p)]")
    runs = ".//w:r[not(ancestor::w:r or ancestor::w:moveFrom)]"
    return ("".join(run.text for run in paragraph.xpath(runs)) for paragraph in paragraphs)
