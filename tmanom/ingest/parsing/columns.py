"""Finding a column by its heading, however that is typed."""

import re
from collections.abc import Iterable


def column_key(name: object) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def find_column(columns: Iterable[object], *names: str) -> str | None:
    """The heading that matches the earliest of `names`, whatever its case or punctuation."""
    headings = {column_key(column): str(column) for column in reversed(list(columns))}
    return next((headings[key] for key in map(column_key, names) if key in headings), None)
