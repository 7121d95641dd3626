"""What every engine must know of a vocabulary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpecialTokens:
    """The ids with a special meaning to the search."""

    start: int
    end: int
    reserved: tuple[int, ...] = ()  # never generated
    forced_first: int | None = None
    end_at_limit: bool = False  # the last token allowed must be the end marker
    other_ends: tuple[int, ...] = ()  # these end a text too

    @property
    def ends(self) -> tuple[int, ...]:
        return self.end, *self.other_ends
