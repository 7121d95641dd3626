"""A raw row to a record, whose `document` is the model's input and whose `summary` is its target."""

import re
from collections.abc import Callable
from itertools import compress
from typing import Any

from tf_summarizer.data.reading import cells, limits
from tf_summarizer.data.reading.cells import BadCell, as_list, as_sentence, as_text, plain, unspelled
from tf_summarizer.data.reading.columns import OPTIONS, Layout, simplify
from tf_summarizer.data.reading.output import is_output
from tf_summarizer.data.reading.rows import ReadReport, Row, brief
from tf_summarizer.data.sentences import without_markers

Record = dict[str, Any]
# Multi-News spells its line breaks, and the breaks between its articles.
_BREAK = re.compile(r" ?(?<!\S)(?:NEWLINE_CHAR|\|{5}|story_separator_special_tag)(?: |$)", re.MULTILINE)


class RowNumber(str):
    """The id of a row that has none of its own, which says nothing of another file's ids."""


class BadRow(Exception):
    """A malformed row. The message is the reason, then "; " and the fix."""


def to_record(row: Row, layout: Layout, kind: str, summary_list: str | None, report: ReadReport) -> Record:
    if kind == "pairs":
        document, references, more = _pair(row, layout, summary_list, report)
    elif kind == "sentences":
        document = _joined(row, layout, "document")
        references, more = [document] if document else [], {}
    elif kind == "dialogs":
        turns = _read(row, layout, "document", lambda cell: _texts(as_list(cell)))
        lines = "\n".join(turns).replace("[SEP]", "\n").split("\n")
        document, more = "\n".join(filter(None, map(str.strip, lines))), {}
        references = _read(row, layout, "references", _listed) or _read(row, layout, "summary", _listed)
    else:
        more = {role: _joined(row, layout, role) for role in ("user", "item")}
        document = "{user} on {item}".format(**more) if any(more.values()) else ""
        references = _read(row, layout, "summary", _texts)
    if len(document) + sum(map(len, references)) > limits.MAX_ROW_CHARACTERS:
        raise limits.row_too_long(row.place)
    summary, identifier = next(iter(references), ""), _identifier(row, layout, report)
    return {"id": identifier, "document": document, "summary": summary, "references": references, **more}


def _read(row: Row, layout: Layout, role: str, read: Callable[[Any], list[Any]]) -> list[Any]:
    """What `read` makes of each of a role's cells, in one list."""
    found = []
    for key in layout[role]:
        try:
            found += read(row.fields.get(key))
        except BadCell as error:
            fix = f", or set data.{OPTIONS[role]}" if role in OPTIONS else ""
            if isinstance(row.fields[key], dict):
                fix += f" to a field of it, as in {brief(key)}.{brief(next(iter(row.fields[key]), 'text'))}"
            raise BadRow(f"'{brief(key)}' holds {error}, not text; make it text{fix}") from error
    return found


def _joined(row: Row, layout: Layout, role: str) -> str:
    return "\n".join(_read(row, layout, role, _texts))


def _cell(row: Row, layout: Layout, role: str) -> Any:
    return next((plain(row.fields[key]) for key in layout[role] if key in row.fields), None)


def _identifier(row: Row, layout: Layout, report: ReadReport) -> str:
    value = _cell(row, layout, "id")
    try:
        return value if isinstance(value, RowNumber) else as_text(value) or RowNumber(row.position)
    except BadCell:
        report.note(f"{row.origin}: ids that are not text or numbers were replaced by positions")
        return RowNumber(row.position)


def _pair(
    row: Row, layout: Layout, summary_list: str | None, report: ReadReport
) -> tuple[str, list[str], Record]:
    request = _joined(row, layout, "request")
    if layout["document"] == layout["summary"] and cells.is_turns(unspelled(_cell(row, layout, "document"))):
        report.note("in chats, the assistant's last message is the summary, and system prompts were left out")
        document, answer, *_ = _read(row, layout, "document", _chat)
        return document, [answer] if answer else [], {"request": request} if request else {}
    document, sentences = _document(row, layout)
    if not document and [simplify(key) for key in layout["document"]] in (["input"], ["context"]):
        # In Alpaca's layout, the instruction then holds the text.
        keys = [key for key in row.fields if simplify(key) == "instruction"]
        document = _joined(row, Layout({"document": keys}), "document")
        request = "" if request == document else request
    references = _references(row, layout, summary_list == "sentences")
    if references != (references := list(filter(None, map(without_markers, references)))):
        report.note("sentence markers in the summaries, such as <S> or <q>, were read as line breaks")
    more: Record = {"request": request} if request else {}
    if any(sentences):
        more["sentences"] = list(filter(None, sentences))
        if labels := _labels(row, layout, len(sentences), report):
            more["labels"] = list(compress(labels, sentences))
            if not references and any(more["labels"]):
                references = ["\n".join(compress(more["sentences"], more["labels"]))]
    return document, references, more


def _chat(cell: Any) -> list[str]:
    return list(cells.split_chat(unspelled(cell))) if cell is not None else []


def _document(row: Row, layout: Layout) -> tuple[str, list[str]]:
    """The text and the row's own split of it, with blank sentences still in place for the labels."""

    def part(cell: Any) -> list[tuple[str, list[str]]]:
        if cells.is_turns(value := unspelled(cell)):
            is_prompt = layout["document"] == ["prompt"]
            return [
                (cells.split_chat(value)[0] if is_prompt else cells.as_lines(cells.read_turns(value)), [])
            ]
        items = _items(value) if isinstance(value, list) else []
        return [(" ".join(filter(None, items)) if isinstance(value, list) else as_text(value), items)]

    parts = [each for each in _read(row, layout, "document", part) if each[0]]
    document = "\n".join(text for text, _ in parts)
    if len(parts) == 1 and parts[0][1]:
        return parts[0]
    if any(mark in document for mark in ("NEWLINE_CHAR", "|||||", "story_separator")):
        document = _BREAK.sub("\n", document).strip()
    items = [plain(item) for item in as_list(_cell(row, layout, "sentences"))]
    if not document or not all(isinstance(item, str | bytes | list) for item in items):
        return document, []  # Another kind of column, such as a count of sentences.
    sentences = _read(row, layout, "sentences", lambda cell: _items(as_list(cell)))
    # A lone value may be a count, a split may be another column's, and in our own output it is an extract.
    needs_proof = len(sentences) == 1 or "document" in layout.named or is_output(row.fields)
    is_other = needs_proof and "".join("".join(sentences).split()) != "".join(document.split())
    return document, [] if is_other or layout["sentences"] == layout["document"] else sentences


def _references(row: Row, layout: Layout, lists_are_sentences: bool) -> list[str]:
    def summaries(cell: Any) -> list[str]:
        value = unspelled(cell)
        texts = _texts([text for _, text in cells.read_turns(value)] if cells.is_turns(value) else value)
        return ["\n".join(texts)] if texts and (lists_are_sentences or _are_tagged(texts)) else texts

    references = _read(row, layout, "summary", summaries)
    if references and cells.is_turns(_cell(row, layout, "references")):
        return references  # A bibliography, most likely.
    listed = _read(row, layout, "references", _listed)
    if "summary" in layout.named and not (references and references[0] in listed):
        return references
    for reference in references:
        if reference in listed:
            listed.remove(reference)
    return references + listed


def listed_summaries(row: Row, layout: Layout) -> list[str]:
    """The texts of a summary cell that has several, and so could be read in two ways."""
    value = unspelled(_cell(row, layout, "summary"))
    if not isinstance(value, list) or not all(isinstance(item, str | bytes | None) for item in value):
        return []
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in value if item]
    texts = list(filter(str.strip, texts))
    return texts if len(texts) > 1 and not _are_tagged(texts) else []


def _are_tagged(texts: list[str]) -> bool:
    return all(text.startswith(("<S>", "<s>", "<t>")) for text in texts)


def _items(values: list[Any]) -> list[str]:
    if values and all(type(plain(item)) is int for item in values):
        raise BadCell("token ids")
    return [as_sentence(item) for item in values]


def _texts(value: Any) -> list[str]:
    """The texts in one cell. A list of token lists is one text, a sentence a line."""
    if not isinstance(value := plain(value), list):
        return [text] if (text := as_text(value)) else []
    texts = list(filter(None, _items(value)))
    return ["\n".join(texts)] if texts and any(isinstance(plain(item), list) for item in value) else texts


def _listed(cell: Any) -> list[str]:
    return _texts(cell if isinstance(cell, int) else as_list(cell))


def _labels(row: Row, layout: Layout, sentence_count: int, report: ReadReport) -> list[int]:
    labels = [plain(label) for label in as_list(_cell(row, layout, "labels"))]
    if len(labels) == sentence_count and all(label in (0, 1, "0", "1") for label in labels):
        return [int(label) for label in labels]
    if labels and labels != [""]:
        report.note(f"{row.origin}: labels that are not a 0 or 1 for each sentence were ignored")
    return []
