"""Array types, and the few operations on arrays with unknown (NaN) cells that numpy does slowly."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tmanom.parallel import in_parallel, runs

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

CACHED_CELLS = 1 << 18  # so many stay in the processor's cache
_ROW_BLOCK_CELLS = 1 << 21


def by_rows(work: Callable[[Floats], Floats], cells: Floats) -> Floats:
    """`work` on `cells`, which must treat each row alone. It runs in blocks, on all cores."""
    blocks = cached_rows(len(cells), cells[:1].size)
    if len(blocks) < 2:
        return work(cells)
    first = work(cells[:1])
    result = np.empty((len(cells), *first.shape[1:]), first.dtype)
    in_parallel(lambda rows: np.copyto(result[rows], work(cells[rows])), blocks)
    return result


def pick(cells: Floats, columns: Ints, fill: float) -> Floats:
    """`columns` of the last axis, with `fill` for each -1."""
    if cells.ndim == 2 and cells.size > CACHED_CELLS:
        picked = by_rows(lambda block: block.take(columns, axis=-1, mode="wrap"), cells)
    else:
        picked = cells.take(columns, axis=-1)
    picked[..., columns < 0] = fill
    return picked


def or_zero(cells: Floats) -> Floats:
    """`cells`, with 0 for the unknown ones. If there are none, it is the same array."""
    return np.where(np.isnan(cells), 0, cells) if has_unknown(cells) else cells


def has_unknown(cells: Floats) -> bool:
    """The maximum shows that sooner than `isnan` or a sum does."""
    return math.isnan(np.maximum.reduce(cells, None, initial=-np.inf))


def known_mean(cells: Floats, axis: int = 0) -> Floats:
    """The mean of the known cells; NaN, without a warning, where there is none."""
    with np.errstate(invalid="ignore"):
        mean: Floats = cells.sum(axis) / cells.shape[axis]
        if has_unknown(mean):
            known = ~np.isnan(cells)
            mean = cells.sum(axis, where=known) / known.sum(axis, dtype=cells.dtype)
    return mean


def known_quantiles(cells: Floats, *shares: float) -> Floats:
    """Shares by columns: each column's nearest-rank quantiles of its known cells, or 0."""
    result = np.zeros((len(shares), cells.shape[1]), cells.dtype)
    if not len(cells):
        return result

    def fill(columns: slice) -> None:
        ordered = cells[:, columns].T.copy()
        ordered.sort()  # NaN goes last
        last: Ints | int = len(cells) - 1
        if has_unknown(ordered[:, -1]):
            last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        for found, share in zip(result, shares, strict=True):
            found[columns] = ordered[np.arange(len(ordered)), np.rint(last * share).astype(np.intp)]

    in_parallel(fill, column_blocks(*cells.shape))
    return result if np.isfinite(result).all() else np.nan_to_num(result)


def known_median(cells: Floats) -> Floats:
    median: Floats = known_quantiles(cells, 0.5)[0]
    return median


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Runs of rows that keep temporary arrays to a few megabytes."""
    return runs(rows, _ROW_BLOCK_CELLS // max(columns, 1))


def cached_rows(rows: int, columns: int) -> list[slice]:
    """Runs of rows that stay in the processor's cache."""
    return runs(rows, CACHED_CELLS // max(columns, 1))


def column_blocks(rows: int, columns: int) -> list[slice]:
    """Runs of columns that stay in the processor's cache."""
    return cached_rows(columns, rows)
