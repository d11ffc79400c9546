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
    """A row's line in the file, if it came from one, or else its position."""
    return f"line {table.index[row]}" if table.index.name == "line" else f"row {row + 1}"
