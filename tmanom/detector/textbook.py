"""Expected traffic for `pca`: the raw flows' projection on their first principal axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, Ints, known_mean, pick
from tmanom.subspace.pca import Pca, fit_pca
from tmanom.traffic.matrix import TrafficMatrix

_FILLING_ROUNDS = 10
_MOST_DOUBLE_CELLS = 1 << 23  # larger histories stay in float32, for memory


def fit_textbook_pca(history: TrafficMatrix, rank: int) -> Pca:
    """PCA of the measured bins; a missing cell counts as its flow's mean."""
    values = history.values[history.present]
    values = values.astype(float) if values.size <= _MOST_DOUBLE_CELLS else values
    np.copyto(values, known_mean(values), where=np.isnan(values))
    return fit_pca(values, rank=max(64, rank + 1))


@dataclass(frozen=True, eq=False)
class Projector:
    mean: Floats
    axes: Floats  # components by flows

    def with_columns(self, columns: Ints) -> Projector:
        return Projector(pick(self.mean, columns, 0), pick(self.axes, columns, 0))

    def run(self, values: Floats, hours: Ints) -> tuple[Floats, Floats]:
        """Each cell's expected rate, and no noise: PCA weighs all flows alike."""
        centred = values - self.mean
        missing = np.isnan(centred)
        centred[missing] = 0
        expected = centred @ self.axes.T @ self.axes
        partial = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
        for _ in range(_FILLING_ROUNDS):
            filled = np.where(missing[partial], expected[partial], centred[partial])
            expected[partial] = filled @ self.axes.T @ self.axes
        return expected + self.mean, np.broadcast_to(np.float32(0), values.shape)
