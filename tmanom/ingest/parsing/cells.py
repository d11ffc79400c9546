"""Pointing the user to the cells that cannot be read."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.ingest.context import Context

Parsed = TypeVar("Parsed")

_MAX_SHOWN = 60  # characters of a cell


class CellError(Exception):
    """Some cells are at fault. The caller knows their file and lines, and adds them."""

    def __init__(self, bad: Bools, problem: str) -> None:
        self.bad, self.problem = bad, problem


def require(good: Any, problem: str) -> None:
    """Blame the cells that are not `good`."""
    if not np.all(good):
        raise CellError(~np.asarray(good, dtype=bool), problem)


def parse_good_cells(
    count: int,
    parse: Callable[[Bools], Parsed],
    describe: Callable[[Ints], tuple[str, object, int]],
    context: Context,
) -> tuple[Parsed, Bools]:
    """What `parse` makes of the cells that it does not blame, and which those are.

    The blamed cells are refused, and the rest parsed anew, so that a bad cell has no say in how
    the others are read. `describe` gives the place and content of the first, and their number.
    """
    good = np.ones(count, dtype=bool)
    while True:
        try:
            return parse(good), good
        except CellError as error:
            bad, problem = np.flatnonzero(good)[error.bad], error.problem
        where, cell, pieces = describe(bad)
        context.refuse(f"{str(cell)[:_MAX_SHOWN]!r} {problem}", pieces, where)
        good[bad] = False


def place(table: "pd.DataFrame | pd.Series[Any]", row: int) -> str:
    """The line or the file that a row came from, or else its position."""
    kind = table.index.name
    return f"{kind} {table.index[row]}" if kind in ("line", "file") else f"row {row + 1}"
