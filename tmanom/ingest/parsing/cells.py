"""Pointing the user to the cell that cannot be read."""

from typing import Any

import numpy as np
import pandas as pd


class CellError(Exception):
    """A cell is at fault. The caller knows its file and line, and adds them."""

    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = position, problem


def require(good: Any, problem: str) -> None:
    """Blame the first cell that is not `good`."""
    if not np.all(good):
        raise CellError(int(np.argmin(good)), problem)


def place(table: "pd.DataFrame | pd.Series[Any]", row: int) -> str:
    """The line or the file that a row came from, or else its position."""
    kind = table.index.name
    return f"{kind} {table.index[row]}" if kind in ("line", "file") else f"row {row + 1}"
