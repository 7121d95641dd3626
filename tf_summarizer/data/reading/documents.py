"""The text that a reader of a Word file, a web page, an e-mail or subtitles would see.

Each library is handed the content alone, so none can follow a path or an address.
"""

import email
import email.policy
import html
import io
import re
import warnings
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.cells import as_lines
from tf_summarizer.data.reading.pdfs import pdf_text
from tf_summarizer.data.reading.plain_text import trimmed
from tf_summarizer.data.reading.rows import Needs, Row, refusing, text_row
from tf_summarizer.data.reading.streams import Bytes, Text
from tf_summarizer.runtime.extras import import_extra

DOCUMENTS = {
    "word": "Word file",
    "odt": "OpenDocument text",
    "rtf": "RTF file",
    "pdf": "PDF",
    "html": "web page",
    "email": "e-mail",
    "subtitles": "subtitle file",
}
# Where the two office libraries keep a node's children, and what ends a node of each kind.
_CHILDREN = (
    "sections",
    "elements",
    "blocks",
    "content",
    "list",
    "items",
    "nested",
    "table",
    "rows",
    "grid",
    "cells",
    "cell",
)
_ENDS = {"paragraph": "\n\n", "heading": "\n\n", "code_block": "\n\n", "line_break": "\n"}
_HIDDEN = "//*[@hidden or contains(translate(@style, ' ', ''), 'display:none')] | //head"
_SPEAKER = re.compile(r"([^\W\d][\w.'’-]*(?: [\w.'’()-]+){0,3}): (.*)", re.DOTALL)


def read_document(file: Bytes, kind: str, identifier: str | None, needs: Needs) -> Iterator[Row]:
    fix = "save it again without a password, or extract its text to a .txt file"
    problem = ""
    with refusing(f"{file.name} is not a readable {DOCUMENTS[kind]}", fix):
        if kind == "pdf":
            text, problem = pdf_text(file, needs.report)
        elif kind == "html":
            text = _web_page(Text(file, needs).whole())
        elif kind == "subtitles":
            text = _subtitles(trimmed(Text(file, needs)).strip())
        elif kind == "email":
            text = _email(file.whole())
        elif kind == "word":
            word = import_extra("office_oxide", "documents").Document
            text = _office_text(word.from_bytes(file.whole(limits.MAX_ROW_BYTES), "docx").to_ir())
        else:
            content = file.whole(limits.MAX_ROW_BYTES)
            text = _office_text(import_extra("anydoc", "documents").to_document(content, kind))
    text = re.sub(r"\n{3,}", "\n\n", text)
    yield text_row(file.name, 1, id=identifier, document=text)._replace(problem=problem)


def _office_text(node: Any) -> str:
    if isinstance(node, list):
        return "".join(map(_office_text, node))
    get = node.get if isinstance(node, dict) else lambda name: getattr(node, name, None)
    kind = get("type") or get("kind") or ""
    if kind in ("footnote", "endnote"):  # Comments are among these.
        return ""
    inner = get("text") or _office_text([child for name in _CHILDREN if (child := get(name))])
    return ("\n\n" if kind == "text_box" else "") + inner + _ENDS.get(kind, "")


def _visible(markup: str) -> Any:
    lxml = import_extra("lxml.html", "documents")
    parser = lxml.HTMLParser(encoding="utf-8")
    tree = lxml.document_fromstring(markup.encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():  # At its limits, the parser drops the rest of the page.
        raise ValueError(parser.error_log.filter_from_fatals()[0].message)
    for node in tree.xpath(_HIDDEN):
        if node.tag not in ("html", "body"):  # A script would show these once it had loaded.
            node.drop_tree()
    return tree


def _web_page(markup: str) -> str:
    """Its article without the menus, or all of a page that has none."""
    tree = _visible(markup)
    with warnings.catch_warnings(action="ignore"):  # Its downloader, which is not used, asks for a package.
        trafilatura = import_extra("trafilatura", "documents")
    article = trafilatura.extract(tree, favor_precision=True, include_comments=False)
    return article or import_extra("html_text", "documents").extract_text(tree)


def _email(content: bytes) -> str:
    message = email.message_from_bytes(content, policy=email.policy.default)
    # A message that only forwards another has that one's body.
    body = next(filter(None, (part.get_body(("plain", "html")) for part in message.walk())), None)
    text = body.get_content() if body else ""
    if body and body.get_content_subtype() == "html":
        text = import_extra("html_text", "documents").extract_text(_visible(text))
    return f"{message['subject'] or ''}\n\n{text}"


def _subtitles(text: str) -> str:
    """A "Speaker: text" line for each turn, however many cues it took."""
    webvtt = import_extra("webvtt", "documents")
    cues = webvtt.from_buffer(io.StringIO(text), format="vtt" if text.startswith("WEBVTT") else "srt")
    if len(cues) < len(re.findall(r"\d *--> *\d", text)):
        raise ValueError("a cue's times cannot be read")
    said: list[tuple[str, str]] = []
    speaker = ""
    for cue in cues:
        for raw in cue.lines:
            line = html.unescape(re.sub(r"</?[\w.:]+(?:\s[^<>]*)?>|\{\\[^{}]*\}", "", raw)).strip()
            if voice := re.search(r"<v(?:\.[\w.]+)?\s+([^<>]+)>", raw):
                speaker = html.unescape(voice[1])
            elif raw is cue.lines[0] and (named := _SPEAKER.fullmatch(line)):
                speaker, line = named.groups()
            if line and (speaker, line) not in said[-1:]:  # Rolling captions repeat their last line.
                said.append((speaker, line))
    turns = groupby(said, key=lambda part: part[0])
    return as_lines([(speaker, " ".join(line for _, line in parts)) for speaker, parts in turns])
