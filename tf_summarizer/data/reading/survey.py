"""Say which columns were taken, and whether a better document was passed over."""

from collections import Counter, defaultdict
from typing import Any

from tf_summarizer.data.reading.cells import plain
from tf_summarizer.data.reading.columns import Layout
from tf_summarizer.data.reading.report import ReadReport
from tf_summarizer.data.reading.rows import SURVEYED_ROWS, Row, listing


class ColumnSurvey:
    def __init__(self) -> None:
        self._rows: Counter[Layout] = Counter()
        self._leads: dict[Layout, Counter[Any]] = defaultdict(Counter)  # characters beyond the document's

    def add(self, row: Row, layout: Layout, document: str) -> None:
        self._rows[layout] += 1
        if self._rows[layout] <= SURVEYED_ROWS and not layout.named.sources:
            for key in row.fields.keys() - {
                *layout.sources,
                *layout.targets,
                layout.references,
                layout.sentences,
            }:
                self._leads[layout][key] += _prose_length(row.fields[key]) - len(document)

    def tell(self, report: ReadReport) -> None:
        for layout in self._rows:
            report.name_columns(layout.describe())
            if longer := sorted(map(str, +self._leads[layout])):
                report.warn(
                    f"the unused column {listing(longer)} has longer text than {listing(layout.sources)}, "
                    "which was taken for the document; check data.source_column and data.target_column"
                )


def _prose_length(value: Any) -> int:
    """Addresses and hashes have no spaces, and are no documents however long."""
    items = value if isinstance(value := plain(value), list) else [value]
    texts = (item.decode(errors="ignore") if isinstance(item, bytes) else item for item in items)
    return sum(len(text) for text in texts if isinstance(text, str) and (" " in text or not text.isascii()))
