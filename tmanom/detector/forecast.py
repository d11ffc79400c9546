"""Expected traffic for `cca`: a robust filter that moves freely only inside the normal subspace."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, known_mean, known_median, pick
from tmanom.detector.normal import NormalSubspace
from tmanom.detector.surges import Phase, SurgeWatch
from tmanom.subspace.svd import row_blocks
from tmanom.traffic.matrix import TrafficMatrix

# Time constants, in hours.
_LEVEL_HOURS = 1.2
_NOISE_HOURS = 10.0
_PATIENCE_HOURS = 3.0  # a departure that lasts this long is the new normal
_MEMORY_HOURS = 24.0  # for this long, a return to the level before it is no anomaly

_GATE = 4.0  # in noise scales; a flow further out teaches the filter nothing
_RECENT_SHARE = 0.7  # of the noise scale; the rest is the history's
_LEAST_NOISE = 0.02
_MOVE_VARIANCE = 0.3  # of the first component in an hour, as a share of its whole variance


@dataclass(eq=False)
class Forecaster:
    """Works on log(1 + rate / offset). Arrays end in a flow axis, and 0 suits a dormant flow.

    With a leading axis on the subspace and the state, several subspaces run in one pass.
    """

    offset: float
    step_hours: float
    surges: SurgeWatch
    usual_noise: Floats
    reach: Floats  # how far each flow roams over the history
    gain: Floats  # components by flows: from a bin's errors to moves of the components
    loadings: Floats  # components by flows: from those moves back to flows
    level: Floats
    noise: Floats
    doubt: Floats  # extra scale while the level is not to be trusted, as after a gap
    streak: Floats  # signed count of the recent bins beyond the gate
    way_back: Floats  # from an accepted level to the one before it
    memory: Floats  # hours for which that is kept

    @classmethod
    def fit(
        cls, history: TrafficMatrix, hours: Ints, normal: NormalSubspace, counts: Sequence[int]
    ) -> Forecaster:
        """A filter for each of the component `counts`, ready for the start of `history`."""
        offset, centre, reach = normal.offset, normal.pair.centre, normal.pair.scale

        def logs(rows: slice) -> Floats:
            cells: Floats = np.log1p(history.values[rows] / offset, dtype=np.float32)
            return cells

        stride = (len(history) // 800) | 1
        changes = np.abs(logs(slice(1, None, stride)) - logs(slice(0, -1, stride)))
        noise = np.nan_to_num(known_mean(np.minimum(changes, 4.5 * known_median(changes) + 0.01)))
        step_hours = history.step / pd.Timedelta(hours=1)

        shape = (len(counts), min(max(counts), normal.variates.shape[1]), len(centre))
        gain, loadings = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for variant, count in enumerate(counts):
            loadings[variant, :count] = used = normal.loadings(count)
            gain[variant, :count] = _gain(used, normal.correlations[:count], noise, step_hours)

        def each(start: Floats | float) -> Floats:
            return np.full((len(counts), len(centre)), start, np.float32)

        first = int(history.present.argmax())
        opening = logs(slice(first, first + history.bins_in("2h")))
        level = np.where(np.isnan(opening).all(axis=0), centre, known_median(opening))
        patience = max(2, round(_PATIENCE_HOURS / step_hours))
        surges = SurgeWatch.fit(history, hours, offset, centre, patience)
        return cls(
            offset, step_hours, surges, noise, reach, gain, loadings,
            each(level), each(noise), each(reach), each(0), each(0), each(0),
        )  # fmt: skip

    def variant(self, index: int, components: int) -> Forecaster:
        """One of the filters that `fit` made, as it stands now."""
        own = {name: cells[index].copy() for name, cells in self._arrays() if cells.ndim > 1}
        own["gain"], own["loadings"] = own["gain"][:components], own["loadings"][:components]
        return replace(self, surges=replace(self.surges), **own)

    def with_columns(self, columns: Ints) -> Forecaster:
        """The filter for other flows; -1 is one that has carried nothing so far."""
        own = {name: pick(cells, columns, 0) for name, cells in self._arrays()}
        return replace(self, surges=self.surges.with_columns(columns), **own)  # type: ignore[arg-type]

    def _arrays(self) -> list[tuple[str, Floats]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [(name, value) for name, value in values if isinstance(value, np.ndarray)]

    def run(self, values: Floats, hours: Ints) -> tuple[Floats, Floats]:
        """Advance over `values`; return each cell's expected rate and its noise, in bit/s."""
        expected = np.empty((len(values), *self.level.shape), np.float32)
        spread = np.empty_like(expected)
        floor = (1 - _RECENT_SHARE) * np.maximum(self.usual_noise, _LEAST_NOISE) + _LEAST_NOISE / 2
        for rows in row_blocks(len(values), 8 * self.level.size):
            logs, levels, scales = (
                np.log1p(values[rows] / self.offset),
                expected[rows],
                spread[rows],
            )
            unmeasured = np.isnan(logs)
            gaps = unmeasured.any(axis=1).tolist()
            for row, (phase, push) in enumerate(self.surges.phases(logs, hours[rows])):
                missing = unmeasured[row] if gaps[row] else None
                if push:
                    self.level -= push * np.expm1(-np.maximum(self.level, 0))
                if phase is Phase.RELEASED:
                    self.memory *= not push  # the push has already made the way back
                    self.doubt = np.maximum(self.doubt, self.reach / 2)
                scales[row] = scale = _RECENT_SHARE * self.noise + floor + self.doubt
                error = self._error_after_returns(logs[row], missing)
                if phase is Phase.HELD:
                    levels[row] = self.level
                    continue
                gate = _GATE * scale
                moves = np.matvec(self.gain, error * (np.abs(error) < gate))
                self.level += np.vecmat(moves, self.loadings)
                levels[row] = self.level
                error = self._error(logs[row], missing)
                excused = self._learn(error, scale, gate, missing)
                lasting = np.abs(self.streak) > (
                    -1 if phase is Phase.ACCEPTED else self.surges.patience
                )
                if np.count_nonzero(lasting):
                    self._accept(lasting, levels[row], error)
                levels[row] += excused
            np.exp(np.maximum(levels, 0, out=levels), out=levels)
            scales *= levels * self.offset
            levels -= 1
            levels *= self.offset
        return expected, spread

    def _learn(self, error: Floats, scale: Floats, gate: Floats, missing: Bools | None) -> Floats:
        """Follow the errors, and return the part of them that is owed to a doubtful level."""
        size, doubtful = np.abs(error), self.doubt / scale
        inside = size < gate
        taught = error * inside
        self.level += np.maximum(doubtful, -math.expm1(-self.step_hours / _LEVEL_HOURS)) * taught
        self.streak = np.where(inside, 0.7 * self.streak, self.streak + np.sign(error))
        noisier = (np.minimum(size, gate) - self.noise) * min(1, self.step_hours / _NOISE_HOURS)
        doubt = self.doubt / 2
        if missing is not None:
            noisier[..., missing] = 0
            grown = self.doubt + self.reach * (self.step_hours / _PATIENCE_HOURS)
            doubt = np.where(missing, np.minimum(grown, self.reach), doubt)
        self.noise += noisier
        self.doubt = doubt
        return doubtful * doubtful * taught

    def _error_after_returns(self, logs: Floats, missing: Bools | None) -> Floats:
        """The error, once flows that are back where they were before a change have been reset."""
        self.memory -= self.step_hours
        error = self._error(logs, missing)
        back = 4 * np.abs(error - self.way_back) < np.abs(error)
        if not np.count_nonzero(back):
            return error
        remembered = back & (self.memory > 0)
        self.level[remembered] += self.way_back[remembered]
        self.doubt = np.where(remembered, self.reach / 2, self.doubt)
        self.way_back[back] = 0
        return self._error(logs, missing)

    def _error(self, logs: Floats, missing: Bools | None) -> Floats:
        error: Floats = logs - self.level
        if missing is not None:
            error[..., missing] = 0
        return error

    def _accept(self, flows: Bools, expected: Floats, error: Floats) -> None:
        self.level[flows] = (expected + error)[flows]
        self.way_back[flows] = -error[flows]
        self.doubt[flows] = np.abs(error[flows]) / 4
        self.memory[flows] = _MEMORY_HOURS
        self.streak[flows] = 0


def _gain(loadings: Floats, correlations: Floats, noise: Floats, step_hours: float) -> Floats:
    """Weighted least squares under a prior that lets later, less agreed components move less.

    That prior is why the number of components hardly matters.
    """
    weighted = loadings / (np.maximum(noise, _LEAST_NOISE) + _LEAST_NOISE / 2) ** 2
    trust = np.maximum(correlations, 1e-3) ** 2 / np.arange(1, len(loadings) + 1)
    prior = _MOVE_VARIANCE * step_hours * trust**2
    return np.linalg.solve(weighted @ loadings.T + np.diag(1 / prior), weighted)
