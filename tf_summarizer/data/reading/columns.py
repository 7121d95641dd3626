"""Decide which columns hold the document, the summaries and the rest."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Row, listing
from tf_summarizer.errors import InputError


def _ranks(*groups: str) -> list[frozenset[str]]:
    return [frozenset(group.split()) for group in groups]


# Best first. Later names often mean something else, as when "source" holds a publisher.
_SOURCE_RANKS = _ranks(
    "document documents doc article articles text dialogue dialog conversation transcript body content "
    "story src sourcetext inputtext fulltext articletext documenttext originaltext maintext reviewtext",
    "source input inputs report review description",
    "sentences",
    "abstract",
    "meetingtranscripts turns utterances prompt",
    "messages conversations",
)
_TARGET_RANKS = _ranks(
    "summary summaries highlights highlight target tgt tldr targettext summarytext referencesummary "
    "goldsummary",
    "abstract reference output targets",
    "headline headlines",
    "completion generalquerylist summ",
)
_REQUEST_RANKS = _ranks("request", "query question instruction")
_CHATS = _SOURCE_RANKS[-1]
ID_NAMES = ("id", "docid", "documentid", "articleid", "paperid", "uid", "guid", "fname")
_LABEL_NAMES = ("labels", "sentencelabels", "sourcelabels", "srcsentlabels")
_NUMBERED_STEMS = frozenset({"summary", "reference", "ref", "target", "highlights", "tldr"})
_KNOWN = frozenset({"references", *ID_NAMES, *_LABEL_NAMES}).union(
    *_SOURCE_RANKS, *_TARGET_RANKS, *_REQUEST_RANKS
)
_NUMBERED = re.compile(r"(.*\D)(\d{1,3})")


class Named(NamedTuple):
    """The columns that the user named."""

    sources: tuple[str, ...] = ()
    target: str | None = None
    identifier: str | None = None
    preferred: tuple[str, ...] = ()
    """The options, such as "source_column", that give way to the usual names in a file that lacks theirs."""
    requests: tuple[str, ...] | None = None

    def wants(self, column: str) -> bool:
        simple = simplify(column)
        named = [
            simplify(name)
            for name in (*self.sources, self.target, self.identifier, *(self.requests or ()))
            if name
        ]
        stem = numbered[1] if (numbered := _NUMBERED.fullmatch(simple)) else None
        return simple in _KNOWN or simple in named or stem in (*_NUMBERED_STEMS, "summ", *named)

    def for_row(self, row: Row, report: ReadReport) -> "Named":
        """Without the preferred names that the row lacks."""
        is_record = row.origin in ("<list>", "<dict>") and row.fields.keys() >= {"document", "request"}
        if self.requests and is_record and not row.fields.keys() & set(self.requests):
            return self._replace(requests=None).for_row(row, report)
        if not self.preferred:
            return self
        present = {simplify(str(key)) for key in row.fields}
        present |= {numbered[1] for name in present if (numbered := _NUMBERED.fullmatch(name))}

        def kept(option: str, *names: str | None) -> bool:
            if option not in self.preferred or any(simplify(name) in present for name in names if name):
                return True
            if any(names) and option != "id_column":
                report.note(f"there is no column {listing(names)}, so the usual names were tried")
            return False

        return Named(
            self.sources if kept("source_column", *self.sources) else (),
            self.target if kept("target_column", self.target) else None,
            self.identifier if kept("id_column", self.identifier) else None,
            requests=self.requests if not self.requests or kept("request_column", *self.requests) else None,
        )


class Layout(NamedTuple):
    """Keys into a row's fields; None where the row has no such column."""

    sources: tuple[Any, ...] = ()
    targets: tuple[Any, ...] = ()
    requests: tuple[Any, ...] = ()
    references: Any = None
    identifier: Any = None
    sentences: Any = None
    labels: Any = None
    named: Named = Named()
    target_doubt: str = ""
    """The message for columns that could each be the summary, which matters only if one is needed."""

    @property
    def has_target(self) -> bool:
        return bool(self.targets) or self.references is not None or None not in (self.labels, self.sentences)

    def describe(self) -> str:
        roles = {
            "document": self.sources,
            "request": self.requests,
            "summary": self.targets,
            "references": {self.references} - {None, *self.targets},
            "id": {self.identifier} - {None},
        }
        return ", ".join(f"{role} from {listing(keys)}" for role, keys in roles.items() if keys)


# For rows whose fields the reader named itself.
_DOCUMENT = Layout(("document",), identifier="id")
_PAIR = _DOCUMENT._replace(targets=("summary",))


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """A column name without its case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", name[:200]).casefold()
    return "".join(letter for letter in folded if unicodedata.category(letter)[0] in "LMN") or folded


class ColumnFinder:
    """Layouts for the rows of one file, whose keys may differ from row to row."""

    def __init__(self, named: Named, report: ReadReport) -> None:
        self._named, self._report = named, report
        self._source_ranks, self._target_ranks = list(_SOURCE_RANKS), list(_TARGET_RANKS)
        self._seen: set[str] = set()
        self._last: tuple[tuple[Any, ...] | None, Layout] = (None, Layout())

    def layout(self, row: Row) -> Layout:
        if not row.has_columns:
            return _PAIR if "summary" in row.fields else _DOCUMENT
        keys = tuple(row.fields)
        if keys != self._last[0]:
            self._named = self._named.for_row(row, self._report)  # The first row settles it for the file.
            self._last = keys, self._find(keys, row.origin)
        return self._last[1]

    def missing(self, row: Row, layout: Layout, need_target: bool) -> str:
        """Which column was not found, and the fix; or ""."""
        named = self._named
        if not row.has_columns:
            fix = "add a .target file or a folder of summaries, or use a table with a summary column"
            return f"text alone, with no summary; {fix}" if need_target and not layout.has_target else ""
        unseen = [name for name in named.sources if name not in self._seen]
        if unseen or not layout.sources:
            names, role, option = unseen or named.sources, "document", "source_column"
        elif need_target and not layout.has_target:
            names, role, option = [named.target] if named.target else [], "summary", "target_column"
        elif unseen := [name for name in named.requests or () if name not in self._seen]:
            names, role, option = unseen, "request", "request_column"
        elif named.identifier and named.identifier not in self._seen:
            names, role, option = [named.identifier], "id", "id_column"
        else:
            return ""
        fix = f"set data.{option} to one of them"
        if role == "document" and "," in "".join(names):
            fix += ', or to several as in \'["a", "b"]\''
        if any(len(str(key).split()) > 4 for key in row.fields):
            fix = "if that is data, add a header row such as document,summary"
        absent = f"column {listing(names)}" if names else f"{role} column"
        return f"no {absent} among {listing(row.fields)}; {fix}"

    def _find(self, keys: Sequence[Any], origin: str) -> Layout:
        named, names = self._named, {key: simplify(str(key)) for key in keys}
        expected = (*named.sources, named.identifier, *(named.requests or ()))
        self._seen.update(name for name in expected if name and _named(name, names))
        requests = [key for name in named.requests or () for key in _named(name, names)]
        named_targets = _named(named.target, names)
        free = {key: name for key, name in names.items() if key not in (*named_targets, *requests)}
        matches = [_named(name, names) for name in named.sources] or [_best(self._source_ranks, free)]
        for rivals in matches:
            if len(rivals) > 1:
                raise InputError(_doubt(origin, rivals, keys, "document", "source_column"))
        sources = tuple(key for match in matches for key in match)
        rest = {key: name for key, name in names.items() if key not in (*sources, *requests)}

        if named.target:
            targets = named_targets
            numbered = [] if targets else _numbered({simplify(named.target)}, rest)
        else:
            numbered = _numbered(_NUMBERED_STEMS, rest)
            has_several = bool(numbered) or "references" in rest.values()
            # Beside explicit references, only a plain summary column is one more of them.
            targets = _best(self._target_ranks[:1] if has_several else self._target_ranks, rest)
            targets = targets or [key for key in rest if numbered and rest[key] in _NUMBERED_STEMS]
            if not targets and not has_several:
                numbered = _numbered({"summ"}, rest)
                if not numbered and not named.sources:  # A chat holds its own summary.
                    targets = [key for key in sources if names[key] in _CHATS]
        doubt = _doubt(origin, targets, keys, "summary", "target_column") if len(targets) > 1 else ""
        is_unmet = bool(named.target) and not targets
        identifiers = _named(named.identifier, names) if named.identifier else [_first(ID_NAMES, rest)]
        if named.requests is None:
            unused = {key: name for key, name in rest.items() if key not in (*targets, *identifiers)}
            requests = _best(list(_REQUEST_RANKS), unused)
            if len(requests) > 1:
                raise InputError(_doubt(origin, requests, keys, "request", "request_column") + ", or to []")
        return Layout(
            requests=tuple(requests),
            sources=sources,
            targets=() if doubt else (*targets, *numbered),
            references=None if doubt or is_unmet else _first(["references"], rest),
            identifier=next(iter(identifiers), None),
            sentences=_first(["sentences"], names),
            labels=_first(_LABEL_NAMES, rest),
            named=named,
            target_doubt=doubt,
        )


def _named(column: str | None, names: dict[Any, str]) -> list[Any]:
    if not column:
        return []
    exact = [key for key in names if str(key) == column]
    return exact or [key for key, name in names.items() if name == simplify(column)]


def _best(ranks: list[frozenset[str]], names: dict[Any, str]) -> list[Any]:
    """The columns of the best rank present. Worse ranks are struck from `ranks`.

    So a later row that lacks its "summary" does not fall back on its "headline".
    """
    for index, rank in enumerate(ranks):
        if found := [key for key, name in names.items() if name in rank]:
            del ranks[index + 1 :]
            return found
    return []


def _numbered(stems: frozenset[str] | set[str], names: dict[Any, str]) -> list[Any]:
    matches = {key: _NUMBERED.fullmatch(name) for key, name in names.items()}
    order = {key: (int(match[2]), match[1]) for key, match in matches.items() if match and match[1] in stems}
    return sorted(order, key=order.__getitem__)


def _first(wanted: Sequence[str], names: dict[Any, str]) -> Any:
    return next((key for choice in wanted for key, name in names.items() if name == choice), None)


def _doubt(origin: str, rivals: list[Any], keys: Sequence[Any], role: str, option: str) -> str:
    return (
        f"{origin}: each of {listing(rivals)} could be the {role}, among the columns {listing(keys)}; "
        f"set data.{option} to one of them"
    )
