"""Word and PDF files, each one document."""

import io
import zipfile
from collections.abc import Iterator

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.rows import Request, Row, brief
from tf_summarizer.data.reading.streams import Bytes
from tf_summarizer.errors import InputError


def read_word_or_pdf(file: Bytes, kind: str, identifier: str | None, request: Request) -> Iterator[Row]:
    label, read = ("PDF", _pages) if kind == "pdf" else ("Word file", _paragraphs)
    content = io.BytesIO()
    while block := file.stream.read(1 << 20):
        limits.check_unpacked(content.tell() + content.write(block), file.name)
    parts, size = [], 0
    try:
        for part in read(content, file.name):
            parts.append(part.strip())
            size += len(part)
            if size > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(f"{file.name}:1")
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f"{file.name} is a {label}; run: pip install '.[documents]'") from error
    except Exception as error:  # On a damaged file, both libraries raise nearly anything.
        raise InputError(
            f"{file.name} is not a readable {label} ({brief(error)}); "
            "save it again without a password, or extract its text to a .txt file"
        ) from error
    if kind == "pdf" and not all(parts):
        blank = f"{parts.count('')} of its {len(parts)} pages"
        request.report.warn(f"{file.name} has no text on {blank}; if they are scans, run OCR on it first")
    # A sentence may run on to the next page, but never into the next paragraph.
    text = ("\n" if kind == "pdf" else "\n\n").join(filter(None, parts))
    yield Row(file.name, 1, {"id": identifier, "document": text}, has_columns=False)


def _pages(content: io.BytesIO, name: str) -> Iterator[str]:
    import pypdf

    return (page.extract_text() for page in pypdf.PdfReader(content).pages)


def _paragraphs(content: io.BytesIO, name: str) -> Iterator[str]:
    import docx

    limits.check_unpacked(sum(member.file_size for member in zipfile.ZipFile(content).infolist()), name)
    # The library's own list of paragraphs leaves out tables, form fields and tracked insertions.
    for paragraph in docx.Document(content).element.body.xpath(".//w:p[not(ancestor::w:p)]"):
        runs = paragraph.xpath(".//w:r[not(ancestor::w:r or ancestor::w:moveFrom)]")
        yield "".join(run.text for run in runs)
