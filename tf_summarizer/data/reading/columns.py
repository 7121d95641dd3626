"""Decide which columns hold the document, the request, the summaries and the rest."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

from tf_summarizer.data.reading.cells import is_prose, plain
from tf_summarizer.data.reading.rows import ReadReport, Row, listing
from tf_summarizer.errors import InputError

ID_NAMES = ("id", "docid", "documentid", "articleid", "paperid", "uid", "guid", "fname")
_CHATS = "messages conversations"
# Each role's usual names, in ranks with the best first. Later ones often mean something else.
_PAIRS = {
    "document": (
        "document documents doc article articles text dialogue dialog conversation transcript body content "
        "story src sourcetext inputtext fulltext articletext documenttext originaltext maintext reviewtext",
        "source input inputs report review description",
        *("sentences", "abstract", "meetingtranscripts turns utterances prompt", _CHATS, "context"),
        "instruction",
    ),
    "summary": (
        "summary summaries highlights highlight target tgt tldr targettext summarytext referencesummary "
        "goldsummary",
        "abstract abstracttext reference output targets",
        *("headline headlines", "completion generalquerylist summ"),
    ),
    "id": ID_NAMES,
    "request": ("request", "query question instruction"),
    "references": ("references",),
    "sentences": ("sentences",),
    "labels": ("labels", "sentencelabels", "sourcelabels", "srcsentlabels"),
}
_RANKS: dict[str, dict[str, Sequence[str]]] = {
    "pairs": dict(_PAIRS),
    "sentences": {
        "document": ("text", "sentence", "document", "reviewtext", "review", "content", "body"),
        "id": ("id",),
    },
    "dialogs": {
        "document": ("context", "history", "turns", "dialog", "dialogue", "prompt", "document", "source"),
        "summary": ("response", "responses", "reply", "answer", "summary", "target"),
        "references": ("references",),
        "id": ("id",),
    },
    "reviews": {
        "user": ("user", "userid", "reviewerid", "reviewer", "customerid"),
        "item": ("item", "itemid", "asin", "productid", "product", "businessid"),
        "summary": ("text", "reviewtext", "review", "reviewbody", "body", "content", "summary"),
        "id": ("id",),
    },
}
OPTIONS = {
    "document": "source_column",
    "summary": "target_column",
    "request": "request_column",
    "id": "id_column",
}
_SHOWN = ("document", "user", "item", "request", "summary", "references", "id")
_NUMBERED = re.compile(r"(.*\D)(\d{1,3})")
_NUMBERED_STEMS = ("summary", "reference", "ref", "target", "highlights", "tldr")
# Unlike "text" or "description", these names are never given to a summary.
_CERTAIN = ("doc", "article", "dialog", "conversation", "transcript", "meeting", "messages", "full", "src")
_SHORTEST_GUESS = 40  # characters in a document that only its length makes one


@dataclass(frozen=True)
class Layout:
    keys: dict[str, list[Any]]  # into a row's fields, for each role that has any
    named: Collection[str] = ()  # the roles whose columns the user chose
    missing: str = ""  # which column was not found, and the fix

    def __getitem__(self, role: str) -> list[Any]:
        return self.keys.get(role, [])

    @property
    def has_target(self) -> bool:
        return bool(self["summary"] or self["references"] or (self["labels"] and self["sentences"]))


@lru_cache(maxsize=4096)
def simplify(name: Any) -> str:
    """A column name without its case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", str(name)[:200]).casefold()
    return "".join(letter for letter in folded if unicodedata.category(letter)[0] in "LMN") or folded


class Columns:
    """Finds layouts. `named` has the user's columns by role, of which the `preferred` need not be there."""

    def __init__(
        self, kind: str, named: dict[str, list[str]], preferred: Collection[str], report: ReadReport
    ) -> None:
        self._kind, self._ranks, self._preferred, self._report = kind, _RANKS[kind], preferred, report
        self._named = {role: names for role, names in named.items() if role in self._ranks}
        typed = [name for names in self._named.values() for name in names]
        self.dotted = [name for name in typed if "." in name]
        self._wanted = {name for ranks in self._ranks.values() for rank in ranks for name in rank.split()}
        self._wanted.update(map(simplify, typed), (simplify(name.split(".")[0]) for name in self.dotted))
        self._stems = {*_NUMBERED_STEMS, "summ", *map(simplify, typed)}

    def wants(self, column: Any) -> bool:
        return simplify(column) in self._wanted or bool(_numbered(self._stems, [column]))

    def layout(self, rows: Sequence[Row], need_target: bool, check_target: bool) -> Layout:
        """For rows of one file. With `check_target`, a misnamed or doubtful summary column is an error."""
        columns = list(dict.fromkeys(key for row in rows for key in row.fields))
        keys, absent = self._named_keys(rows[0], columns)
        named = tuple(keys)
        for role, ranks in self._ranks.items():
            # Only a request is never the id too, and the sentences may be the document.
            taken = [key for other in keys if other != "id" or role == "request" for key in keys[other]]
            free = [key for key in columns if key not in taken or role == "sentences"]
            if role not in keys:
                is_summary = (role, self._kind) == ("summary", "pairs")
                keys[role] = _summaries(free, keys["document"], named) if is_summary else _best(ranks, free)
            if role not in named and (doubt := _doubt(rows, role, keys[role], columns)):
                if role != "summary" or check_target:
                    raise InputError(doubt)
                self._report.note(doubt)
                keys["summary"], keys["references"] = [], []
        if self._kind == "pairs" and "document" not in named:
            self._weigh(rows, keys)
        layout = Layout({role: found for role, found in keys.items() if found}, named)
        needed: list[str] = [
            role for role in ("document", "user", "item") if role in self._ranks and not layout[role]
        ]
        if need_target and "summary" in self._ranks and not layout.has_target:
            needed.append("summary")
        needed += [role for role in absent if role != "summary" or check_target]
        if not needed:
            self._report.name_columns({role: layout[role] for role in _SHOWN})
            return layout
        role = needed[0]
        what = f"column {listing(absent[role])}" if role in absent else f"{role} column"
        fix = f"set data.{OPTIONS[role]} to one of them" if role in OPTIONS else f"name one '{role}'"
        if "," in "".join(absent.get(role, ())):
            fix += ', or to several as in \'["a", "b"]\''
        return Layout(layout.keys, named, f"no {what} among {listing(columns)}; {fix}")

    def _named_keys(self, row: Row, columns: list[Any]) -> tuple[dict[str, list[Any]], dict[str, list[str]]]:
        """The keys of the columns that the user named, and the names that have none."""
        keys, absent = {}, {}
        for role, names in self._named.items():
            matches = {name: _matches(name, columns, role == "summary") for name in names}
            is_lacking = bool(names) and not any(matches.values())
            is_record = (
                role == "request" and row.origin.startswith("<") and {"document", role} <= set(columns)
            )
            if is_lacking and (is_record or OPTIONS[role] in self._preferred):
                if role != "id" and not is_record:
                    self._report.note(f"there is no column {listing(names)}, so the usual names were tried")
                continue
            keys[role] = [key for found in matches.values() for key in found]
            if unmatched := [name for name in names if not matches[name]]:
                absent[role] = unmatched
        if "summary" in absent:
            keys["references"] = []  # They do not stand in for a column that was asked for.
        return keys, absent

    def _weigh(self, rows: Sequence[Row], keys: dict[str, list[Any]]) -> None:
        """Check by the texts' lengths a document that was found by its name, or else guess one."""
        lengths: Counter[Any] = Counter()
        for row in rows:  # What `summarize` added to a file is none of its documents.
            for key in takewhile(lambda key: key not in ("prediction", "stop_reason"), row.fields):
                lengths[key] += _prose_length(row.fields[key])
        requests = _best([" ".join(_PAIRS["request"])], list(lengths))  # Even if none is to be read.
        used = {key for each in (*keys.values(), requests) for key in each}
        unused = [key for key, _ in (+lengths).most_common() if key not in used]
        if keys["document"]:
            own = sum(lengths[key] for key in keys["document"])
            longer = [key for key in unused if lengths[key] > 1.5 * own > 0]
            if longer and not simplify(keys["document"][0]).startswith(_CERTAIN):
                raise InputError(
                    f"{rows[0].origin}: {listing(keys['document'])} is named like the document, but "
                    f"{listing(longer)} has much longer text; set data.source_column to one of them"
                )
        elif unused and not requests:
            others = unused[1:] + keys["summary"][:1]
            least = max(_SHORTEST_GUESS * len(rows), 2 * sum(lengths[key] for key in others))
            if len(others) < 2 and lengths[unused[0]] >= least:
                keys["document"], keys["summary"] = unused[:1], keys["summary"] or others
                self._report.note(
                    f"{listing(unused[:1])} has the longest text, and was taken for the document; "
                    "if that is wrong, set data.source_column and data.target_column"
                )


def _matches(name: str, columns: list[Any], may_be_numbered: bool) -> list[Any]:
    found = [key for key in columns if str(key) == name] or _best([simplify(name)], columns)
    return found or (_numbered([simplify(name)], columns) if may_be_numbered else [])


def _best(ranks: Sequence[str], columns: list[Any]) -> list[Any]:
    """The columns of the best rank that has any."""
    matches = ([key for key in columns if simplify(key) in rank.split()] for rank in ranks)
    return next(filter(None, matches), [])


def _numbered(stems: Collection[str], columns: list[Any]) -> list[Any]:
    matches = {key: _NUMBERED.fullmatch(simplify(key)) for key in columns}
    order = {key: (int(match[2]), match[1]) for key, match in matches.items() if match and match[1] in stems}
    return sorted(order, key=order.__getitem__)


def _summaries(columns: list[Any], sources: list[Any], named: Collection[str]) -> list[Any]:
    ranks, numbered = _PAIRS["summary"], _numbered(_NUMBERED_STEMS, columns)
    if numbered or _best(["references"], columns):
        # Beside explicit references, only a plain summary column is one more of them.
        return _best([ranks[0], " ".join(_NUMBERED_STEMS) if numbered else ""], columns) + numbered
    chat = [] if "document" in named else _best([_CHATS], sources)  # It holds its own summary.
    return _best(ranks, columns) or _numbered(["summ"], columns) or chat


def _doubt(rows: Sequence[Row], role: str, found: list[Any], columns: list[Any]) -> str:
    """Names that never share a row are no rivals, and numbered ones are several references."""
    rivals = [key for key in found if not _NUMBERED.fullmatch(simplify(key))]
    if role not in OPTIONS or not any(len(row.fields.keys() & rivals) > 1 for row in rows):
        return ""
    return (
        f"{rows[0].origin}: each of {listing(rivals)} could be the {role}, among the columns "
        f"{listing(columns)}; set data.{OPTIONS[role]} to one of them"
    )


def _prose_length(value: Any) -> int:
    items = value if isinstance(value := plain(value), list) else [value]
    texts = (item.decode(errors="ignore") if isinstance(item, bytes) else item for item in items)
    return sum(len(text) for text in texts if is_prose(text))
