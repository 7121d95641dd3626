"""Rows that are not a document and its summary: sentences, dialogs and reviews.

Each becomes the usual record, whose `document` is the model's input and whose `summary` is its target.
"""

from typing import Any

from tf_summarizer.data.reading.cells import BadCell, as_list, as_text
from tf_summarizer.data.reading.columns import Named, simplify
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import Row, brief, listing
from tf_summarizer.errors import InputError

# Each role's usual column names, the best first.
_ROLES = {
    "sentences": {"text": "text sentence document reviewtext review content body"},
    "dialogs": {
        "context": "context history turns dialog dialogue prompt document source",
        "response": "response responses reply answer summary target",
    },
    "reviews": {
        "user": "user userid reviewerid reviewer customerid",
        "item": "item itemid asin productid product businessid",
        "text": "text reviewtext review reviewbody body content summary",
    },
}
# The roles that data.source_column and data.target_column name.
_SOURCES = {"sentences": "text", "dialogs": "context"}
_TARGETS = {"dialogs": "response", "reviews": "text"}


class Kind:
    def __init__(self, name: str, named: Named, need_target: bool, report: ReadReport) -> None:
        self.name, self._named, self._need_target, self._report = name, named, need_target, report
        self._usual = {role: names.split() for role, names in _ROLES[name].items()} | {"id": ["id"]}
        # The last row's file and keys, and the keys of each role.
        self._last: tuple[str, list[Any], dict[str, list[Any]]] = ("", [], {})
        self._chosen = self._choices(named)
        self._wanted: set[str] = set()
        for role, (option, names) in self._chosen.items():
            usual = self._usual[role] if not names or option in named.preferred else []
            self._wanted.update(usual, map(simplify, names))

    def wants(self, column: str) -> bool:
        return simplify(column) in self._wanted

    def _choices(self, named: Named) -> dict[str, tuple[str, list[str]]]:
        """For each role, its option and the columns that this names."""
        options = {
            _SOURCES.get(self.name): ("source_column", list(named.sources)),
            _TARGETS.get(self.name): ("target_column", [named.target] if named.target else []),
            "id": ("id_column", [named.identifier] if named.identifier else []),
        }
        return {role: options.get(role, ("", [])) for role in self._usual}

    def convert(self, row: Row) -> Row:
        """The row with the fields `document` and `summary`, and for a review `user` and `item`."""
        if row.problem:
            return row
        if row.is_line:
            return self._from_line(row, row.fields["document"])
        try:
            return row._replace(fields=self._fields(self._cells(row)), has_columns=False)
        except BadCell as error:
            return row._replace(problem=f"a cell holds {error}, not text; make it text")

    def _from_line(self, row: Row, line: str) -> Row:
        first, tab, rest = line.partition("\t")
        if self.name == "sentences":
            cells = {"text": rest if tab and first.strip().isdigit() else line}  # a label may come first
        else:
            cells = {"context": first, "response": rest}
        return row._replace(fields=self._fields(cells | {"id": None}))

    def _cells(self, row: Row) -> dict[str, Any]:
        if self._last[:2] != (row.origin, list(row.fields)):
            self._last = row.origin, list(row.fields), self._find(row)
        cells = {"references": row.fields.get("references")}
        for role, keys in self._last[2].items():
            values = [row.fields[key] for key in keys] or [None]
            cells[role] = "\n".join(filter(None, map(as_text, values))) if len(values) > 1 else values[0]
        return cells

    def _find(self, row: Row) -> dict[str, list[Any]]:
        """Each role's keys. A file's first row must have them all."""
        columns, is_first = {simplify(str(key)): key for key in row.fields}, self._last[0] != row.origin
        if is_first:
            self._chosen = self._choices(self._named.for_row(row, self._report))
        found = {}
        for role, usual in self._usual.items():
            option, names = self._chosen[role]
            is_needed = names if role == "id" else self._need_target or role != _TARGETS.get(self.name)
            if not (names and row.has_columns):
                names = [next((name for name in usual if name in columns), usual[0])]
            lacking = [name for name in names if simplify(name) not in columns]
            if lacking and is_first and is_needed:
                fix = f"set data.{option} to one of them" if option else f"name one '{role}'"
                raise InputError(
                    f"{row.place}: no '{brief(lacking[0])}' column among {listing(row.fields)}; {fix}"
                )
            found[role] = [columns[simplify(name)] for name in names if name not in lacking]
        if row.has_columns:
            self._report.name_columns(
                ", ".join(f"{role} from {listing(keys)}" for role, keys in found.items() if keys)
            )
        return found

    def _fields(self, cells: dict[str, Any]) -> dict[str, Any]:
        if self.name == "sentences":
            text = as_text(cells["text"])
            return {"id": cells["id"], "document": text, "summary": text}
        if self.name == "dialogs":
            turns = [
                turn.strip()
                for entry in as_list(cells["context"])
                for turn in as_text(entry).replace("[SEP]", "\n").split("\n")
            ]
            responses = as_list(cells.get("references")) or as_list(cells["response"])
            return {"id": cells["id"], "document": "\n".join(filter(None, turns)), "summary": responses}
        user, item = as_text(cells["user"]), as_text(cells["item"])
        document = f"{user} on {item}" if user or item else ""
        return {"id": cells["id"], "document": document, "summary": cells["text"], "user": user, "item": item}
