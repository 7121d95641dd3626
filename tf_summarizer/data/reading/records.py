"""A raw row to a summarization record."""

from itertools import compress
from typing import Any

from tf_summarizer.data.reading import limits
from tf_summarizer.data.reading.cells import BadCell, as_list, as_sentence, as_text, plain, unspelled
from tf_summarizer.data.reading.columns import Layout
from tf_summarizer.data.reading.output import is_output
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Row, brief
from tf_summarizer.data.reading.turns import as_lines, is_turns, read_turns, split_chat

Record = dict[str, Any]


class RowNumber(str):
    """The id of a row that has none of its own, which says nothing of another file's ids."""


class BadRow(Exception):
    """A malformed row. The message is the reason, then "; " and the fix."""


def to_record(
    row: Row, layout: Layout, position: int, summary_list: str | None, report: ReadReport
) -> Record:
    if layout.sources == layout.targets and is_turns(
        messages := _cell(row, next(iter(layout.sources), None))
    ):
        report.note("in chats, the assistant's last message is the summary, and system prompts were left out")
        try:
            document, answer = split_chat(messages)
        except BadCell as error:
            raise _not_text(layout.sources[0], error, "source_column") from error
        sentences: list[str] = []
        references = [answer] if answer else []
    else:
        document, sentences = _document(row, layout)
        references = _references(row, layout, summary_list == "sentences")
    if len(document) + sum(map(len, references)) > limits.MAX_ROW_CHARACTERS:
        raise limits.row_too_long(row.place)
    record: Record = {
        "id": _identifier(row, layout, report) or RowNumber(position),
        "document": document,
        "summary": references[0] if references else "",
        "references": references,
    }
    if request := _request(row, layout):
        record["request"] = request
    if any(sentences):
        record["sentences"] = [sentence for sentence in sentences if sentence]
        if labels := _labels(row, layout, len(sentences), report):
            record["labels"] = [label for label, text in zip(labels, sentences, strict=True) if text]
            if not references and any(record["labels"]):
                record["summary"] = "\n".join(compress(record["sentences"], record["labels"]))
                record["references"] = [record["summary"]]
    if not row.has_columns and "user" in row.fields:
        record |= {"user": row.fields["user"], "item": row.fields["item"]}
    return record


def _cell(row: Row, key: Any) -> Any:
    return None if key is None else plain(row.fields.get(key))


def _not_text(key: Any, error: BadCell, option: str) -> BadRow:
    return BadRow(f"'{brief(key)}' holds {error}, not text; make it text, or set data.{option}")


def _identifier(row: Row, layout: Layout, report: ReadReport) -> str:
    try:
        value = _cell(row, layout.identifier)
        return value if isinstance(value, RowNumber) else as_text(value)
    except BadCell:
        report.note(f"{row.origin}: ids that are not text or numbers were replaced by positions")
        return ""


def _request(row: Row, layout: Layout) -> str:
    parts = []
    for key in layout.requests:
        try:
            parts += _texts(_cell(row, key))
        except BadCell as error:
            raise _not_text(key, error, "request_column") from error
    return "\n".join(parts)


def _document(row: Row, layout: Layout) -> tuple[str, list[str]]:
    """The text and the row's own split of it, with blank sentences still in place for the labels."""
    parts = [_part(row, key, key == layout.sentences) for key in layout.sources]
    document = "\n".join(text for text, _ in parts if text)
    if len(parts) == 1 and parts[0][1]:
        return parts[0]
    if not document or layout.sentences in (None, *layout.sources):
        return document, []
    items = [plain(item) for item in as_list(_cell(row, layout.sentences))]
    if not all(isinstance(item, str | bytes | list) for item in items):
        return document, []  # Another kind of column, such as a count of sentences.
    try:
        sentences = [as_sentence(item) for item in items]
    except BadCell as error:
        raise _not_text(layout.sentences, error, "source_column") from error
    # A lone value may be a count spelled in CSV, and a split may belong to a column that was not chosen.
    # In our own output, it may be an extract.
    needs_proof = len(sentences) == 1 or layout.named.sources or is_output(row.fields)
    if needs_proof and "".join("".join(sentences).split()) != "".join(document.split()):
        return document, []
    return document, sentences


def _part(row: Row, key: Any, holds_sentences: bool) -> tuple[str, list[str]]:
    value = _cell(row, key)
    if holds_sentences and isinstance(value, str) and value.startswith("["):
        value = as_list(value)
    try:
        if is_turns(value):
            return split_chat(value)[0] if key == "prompt" else as_lines(read_turns(value)), []
        if not isinstance(value, list):
            return as_text(value), []
        sentences = _items(value)
        return " ".join(filter(None, sentences)), sentences
    except BadCell as error:
        raise _not_text(key, error, "source_column") from error


def _references(row: Row, layout: Layout, lists_are_sentences: bool) -> list[str]:
    references: list[str] = []
    for key in layout.targets:
        value = unspelled(_cell(row, key))
        try:
            if is_turns(value):
                value = [turn.text for turn in read_turns(value)]
            texts = _texts(as_list(value) if key == layout.references else value)
        except BadCell as error:
            raise _not_text(key, error, "target_column") from error
        references += ["\n".join(texts)] if texts and lists_are_sentences else texts
    if layout.references is None or layout.references in layout.targets:
        return references
    try:
        listed = _texts(as_list(_cell(row, layout.references)))
    except BadCell as error:
        if layout.targets:
            return references  # A bibliography, most likely.
        raise _not_text(layout.references, error, "target_column") from error
    if layout.named.target and not (references and references[0] in listed):
        return references
    for reference in references:
        if reference in listed:
            listed.remove(reference)
    return references + listed


def listed_summaries(row: Row, layout: Layout) -> list[str]:
    """The texts of a summary cell that has several, and so could be read in two ways."""
    if not layout.targets or layout.targets[0] == layout.references:
        return []
    value = unspelled(_cell(row, layout.targets[0]))
    if not isinstance(value, list) or is_turns(value):
        return []
    try:
        texts = _texts(value)
    except BadCell:
        return []  # `to_record` reports it.
    return texts if len(texts) > 1 else []


def _items(values: list[Any]) -> list[str]:
    if values and all(type(plain(item)) is int for item in values):
        raise BadCell("token ids")
    return [as_sentence(item) for item in values]


def _texts(value: Any) -> list[str]:
    """The summaries in one cell. A list of token lists is one summary, a sentence a line."""
    if not isinstance(value, list):
        return [text] if (text := as_text(value)) else []
    texts = list(filter(None, _items(value)))
    return ["\n".join(texts)] if texts and any(isinstance(plain(item), list) for item in value) else texts


def _labels(row: Row, layout: Layout, sentence_count: int, report: ReadReport) -> list[int]:
    labels = [plain(label) for label in as_list(_cell(row, layout.labels))]
    if len(labels) == sentence_count and all(label in (0, 1, "0", "1") for label in labels):
        return [int(label) for label in labels]
    if labels and labels != [""]:
        report.note(f"{row.origin}: '{brief(layout.labels)}' was ignored where it is not a 0 or 1 a sentence")
    return []
