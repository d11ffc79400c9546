"""Users' arrays and DataFrames into checked arrays, and results back into what they gave."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tmanom.arrays import Floats
from tmanom.errors import ArrayError

Array: TypeAlias = NDArray[Any]
Data: TypeAlias = pd.DataFrame | ArrayLike
Table = TypeVar("Table", pd.DataFrame, Array)
_NAMES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Columns:
    """Those of the table that an estimator was fitted on."""

    count: int
    names: pd.Index[Any] | None  # None for an array

    @classmethod
    def learn(cls, data: Data, name: str) -> tuple[Columns, Floats]:
        values = numbers(data, name)
        if len(values) < 2:
            raise ArrayError(f"{name} has 1 sample, and a fit needs at least 2 rows.")
        names = data.columns if isinstance(data, pd.DataFrame) else None
        return cls(values.shape[1], names), values

    def match(self, data: Data, name: str) -> Floats:
        """`data` in the fitted order: by name if both are DataFrames, else by position."""
        values = numbers(data, name)
        if self.names is not None and isinstance(data, pd.DataFrame):
            return values[:, positions(self.names, data.columns, name)]
        if values.shape[1] != self.count:
            raise ArrayError(
                f"{name} has {values.shape[1]} columns, and needs {self.count} to match the fit."
            )
        return values


def positions(fitted: pd.Index[Any], given: pd.Index[Any], name: str) -> Array:
    """Where each fitted column stands among those given."""
    if lacking := [column for column in fitted if column not in given]:
        raise ArrayError(f"{name} lacks columns that the fit had: {some_of(lacking)}. Add them.")
    if extra := [column for column in given if column not in fitted]:
        raise ArrayError(f"{name} has columns that the fit had not: {some_of(extra)}. Drop them.")
    return given.get_indexer(fitted)


def numbers(data: Data, name: str) -> Floats:
    """Finite rows by columns. float32 stays, for memory; all else becomes float64."""
    values = _frame_values(data, name) if isinstance(data, pd.DataFrame) else _values(data, name)
    if values.ndim != 2 or not values.size:
        hint = " Reshape one column with .reshape(-1, 1) or .to_frame()." * (values.ndim == 1)
        raise ArrayError(
            f"{name} must be rows by columns, at least one of each, "
            f"and its shape is {values.shape}.{hint}"
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0].tolist()
        if isinstance(data, pd.DataFrame):
            row, column = data.index[row], data.columns[column]
        raise ArrayError(
            f"{name} holds NaN or infinity, first in row {row}, column {column}. "
            "Drop or fill such cells, as with dropna() or interpolate()."
        )
    return values


def _frame_values(frame: pd.DataFrame, name: str) -> Floats:
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()]
        raise ArrayError(f"{name} has several columns named {some_of(twice)}. Rename them.")
    if others := [column for column, kind in frame.dtypes.items() if kind.kind not in "biuf"]:
        raise ArrayError(
            f"{name} has columns that are not numbers: {some_of(others)}. "
            "Drop them, or move them into the index."
        )
    is_single = all(kind == np.float32 for kind in frame.dtypes)
    return frame.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)


def _values(data: Data, name: str) -> Floats:
    try:
        array = np.asarray(data)
        if array.dtype.kind in "biufO":
            values = array.astype(array.dtype if array.dtype == np.float32 else float, copy=False)
            return np.where(data.mask, np.nan, values) if np.ma.isMaskedArray(data) else values
    except (TypeError, ValueError):
        pass
    raise ArrayError(f"{name} must be a DataFrame or a dense array of real numbers.")


def check_paired(first: Any, second: Any) -> None:
    """Rows are paired by position, so two indexes that differ would be paired wrongly."""
    rows = [
        len(table if isinstance(table, Sized) else np.asarray(table)) for table in (first, second)
    ]
    if rows[0] != rows[1]:
        raise ArrayError(f"X has {rows[0]} rows and y has {rows[1]}. They must be paired.")
    labelled = [table for table in (first, second) if isinstance(table, pd.DataFrame | pd.Series)]
    if len(labelled) == 2 and not first.index.equals(second.index):
        raise ArrayError("X and y have different indexes. Align them, as with y.loc[X.index].")


def like(data: Any, values: Array, columns: Sequence[Any] | pd.Index[Any] | None = None) -> Any:
    """`values` under the index of `data`, if that is a DataFrame."""
    if not isinstance(data, pd.DataFrame):
        return values
    if values.ndim == 1:
        return pd.Series(values, data.index)
    return pd.DataFrame(values, data.index, None if columns is None else pd.Index(columns))


def some_of(names: Iterable[Any]) -> str:
    listed = list(map(str, names))
    more = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
