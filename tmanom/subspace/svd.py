"""A truncated SVD: exact for small problems, seeded and randomised for large ones."""

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, row_blocks

EXACT_SIDE = 600  # up to this many rows or columns, the exact answer is also a quick one
RANK_TOLERANCE = 1e-6  # of the largest singular value; float32 data holds nothing finer
_OVERSAMPLING = 10
_POWER_STEPS = 2


@dataclass(frozen=True, eq=False)
class Svd:
    """data ~ (left * values) @ right.T, with the vectors in the data's own precision."""

    left: Floats  # rows by rank
    values: Floats  # float64, largest first
    right: Floats  # columns by rank


def centre(data: Floats) -> tuple[Floats, Floats]:
    """The column means, and `data` less them. A constant column becomes exactly zero."""
    mean = np.clip(data.mean(axis=0, dtype=np.float64), data.min(axis=0), data.max(axis=0))
    mean = mean.astype(np.result_type(data, np.float32))
    return mean, data - mean


def squared_lengths(data: Floats) -> Floats:
    """Each row's sum of squares in float64, since squared rates can overflow float32."""
    lengths: Floats = np.einsum("ij,ij->i", data, data, dtype=np.float64)
    return lengths


def truncated_svd(data: Floats, rank: int | None = None, *, seed: int = 0) -> Svd:
    """The leading `rank` singular triplets of finite `data`, or all of them, exactly, for None.

    Triplets below RANK_TOLERANCE are dropped, so fewer may come back: none for zeros.
    Large problems use randomised subspace iteration (Halko, Martinsson, Tropp 2011).
    """
    if rank is None or min(data.shape) <= max(EXACT_SIDE, 2 * rank):
        return _exact(data, rank)
    rng = np.random.default_rng(seed)
    probes = rng.standard_normal((data.shape[1], rank + _OVERSAMPLING)).astype(data.dtype)
    basis = np.linalg.qr(data @ probes).Q
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(data @ _exact(basis.T @ data, None).right).Q
    small = _exact(basis.T @ data, rank)
    return Svd(basis @ small.left, small.values, small.right)


def _exact(data: Floats, rank: int | None) -> Svd:
    """From the Gram matrix of the smaller side; in float64, as it squares the condition number."""
    if len(data) < data.shape[1]:
        flipped = _exact(data.T, rank)
        return Svd(flipped.right, flipped.values, flipped.left)
    gram = np.zeros((data.shape[1], data.shape[1]))
    for rows in row_blocks(*data.shape):
        block = data[rows].astype(np.float64, copy=False)
        gram += block.T @ block
    squares, right = np.linalg.eigh(gram)
    kept = np.flatnonzero(squares > RANK_TOLERANCE**2 * squares.max(initial=0))[::-1][:rank]
    values, right = np.sqrt(squares[kept]), right[:, kept]
    left = np.empty((len(data), len(kept)), data.dtype)
    for rows in row_blocks(*data.shape):
        left[rows] = data[rows] @ (right / values)
    return Svd(left, values, right.astype(data.dtype))
