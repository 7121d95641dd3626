"""What a read kept, skipped and guessed."""

from dataclasses import dataclass, field

MAX_LISTED = 20


@dataclass
class ReadReport:
    """Counts and remarks for one source."""

    kept: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)
    """The first skipped rows, each as "file:line: reason"."""
    notes: list[str] = field(default_factory=list)
    """Guesses that a user should know of, such as a legacy encoding."""
    warnings: list[str] = field(default_factory=list)
    """Guesses that may well be wrong."""
    columns: list[str] = field(default_factory=list)
    """The columns that were taken, in words, for each set of them."""
    guessed: set[str] = field(default_factory=set)
    """The `data` keys that were unset, and whose value had to be guessed."""

    @property
    def read(self) -> int:
        return self.kept + self.skipped

    def skip(self, place: str, reason: str) -> None:
        self.skipped += 1
        if len(self.problems) < MAX_LISTED:
            self.problems.append(f"{place}: {reason}")

    def note(self, text: str) -> None:
        _add(self.notes, text)

    def warn(self, text: str) -> None:
        _add(self.warnings, text)

    def name_columns(self, text: str) -> None:
        _add(self.columns, text)

    def describe(self) -> str:
        """The counts and the first problem, in one line."""
        line = f"{self.read:,} {'row' if self.read == 1 else 'rows'} read, "
        line += f"{self.kept:,} kept, {self.skipped:,} skipped"
        return f"{line} (first: {self.problems[0]})" if self.problems else line


def _add(lines: list[str], text: str) -> None:
    # A thousand shards saved the same way must not give a thousand lines.
    if text not in lines and len(lines) <= MAX_LISTED:
        lines.append(text if len(lines) < MAX_LISTED else "further notes were left out")
