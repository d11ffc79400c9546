"""Finding a column by its heading, however that is typed."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

SAMPLING = (
    *("samplingrate", "samplerate", "samplerrate", "samplingratio", "samplinginterval"),
    *("samplingpacketinterval", "samplerrandominterval", "meanskipcount", "sampling"),
)
_PUNCTUATION = re.compile(r"[\W_]+")


def column_key(name: object) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return _PUNCTUATION.sub("", str(name)).casefold()


@lru_cache(maxsize=64)  # each of thousands of series is searched for the same usual names
def _keys(names: tuple[str, ...]) -> list[str]:
    return [column_key(name) for name in names]


def find_column(columns: Iterable[object], *names: str) -> str | None:
    """The heading that matches the earliest of `names`, whatever its case or punctuation."""
    headings = {column_key(column): str(column) for column in reversed(list(columns))}
    return next((headings[key] for key in _keys(names) if key in headings), None)


def listed(names: Sequence[str], shown: int = 6) -> str:
    return ", ".join(name[:40] for name in names[:shown]) + (", ..." if names[shown:] else "")
