"""Expected traffic for `cca`: a robust filter that moves freely only inside the normal subspace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, known_mean, known_median, pick
from tmanom.detect.normal import NormalSubspace
from tmanom.detect.surges import Phase, SurgeWatch
from tmanom.subspace.svd import row_blocks
from tmanom.traffic.matrix import TrafficMatrix

# Time constants, in hours.
_LEVEL_HOURS = 1.2
_NOISE_HOURS = 10.0
PATIENCE_HOURS = 3.0  # a departure that lasts this long is the new normal
_MEMORY_HOURS = 24.0  # for this long, a return to the level before it is no anomaly

_GATE = 4.0  # in noise scales; a flow further out teaches the filter nothing
_RECENT_SHARE = 0.7  # of the noise scale; the rest is the history's
_LEAST_NOISE = 0.02
_PRIOR = 1.0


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
        cls, history: TrafficMatrix, offset: float, normal: NormalSubspace, counts: Sequence[int]
    ) -> Forecaster:
        """A filter for each of the component `counts`, ready for the start of `history`."""
        logs = np.log1p(history.values / offset)
        sample = slice(None, None, (len(logs) // 800) | 1)
        changes = np.abs(logs[1:][sample] - logs[:-1][sample])
        noise = np.nan_to_num(known_mean(np.minimum(changes, 4.5 * known_median(changes) + 0.01)))
        step_hours = history.step / pd.Timedelta(hours=1)

        shape = (len(counts), min(max(counts), normal.variates.shape[1]), logs.shape[1])
        gain, loadings = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        for variant, count in enumerate(counts):
            loadings[variant, :count] = used = normal.loadings(count)
            gain[variant, :count] = _gain(used, normal.correlations[:count], noise, step_hours)

        def each(start: Floats | float) -> Floats:
            return np.full((len(counts), logs.shape[1]), start, np.float32)

        centre, reach = normal.pair.centre, normal.pair.scale
        opening = logs[history.present.argmax() :][: history.bins_in("2h")]
        level = np.where(np.isnan(opening).all(axis=0), centre, known_median(opening))
        surges = SurgeWatch.fit(logs, centre, history.bins_in("1h"), history.bins_in("1D"))
        return cls(
            offset, step_hours, surges, noise, reach, gain, loadings,
            each(level), each(noise), each(reach), each(0), each(0), each(0),
        )  # fmt: skip

    def variant(self, index: int, components: int) -> Forecaster:
        """One of the filters that `fit` made, as it stands now."""
        own = {name: cells[index].copy() for name, cells in self._arrays() if cells.ndim > 1}
        own["gain"], own["loadings"] = own["gain"][:components], own["loadings"][:components]
        return replace(self, surges=replace(self.surges), **own)  # type: ignore[arg-type]

    def with_columns(self, columns: Ints) -> Forecaster:
        """The filter for other flows; -1 is one that has carried nothing so far."""
        own = {name: pick(cells, columns, 0) for name, cells in self._arrays()}
        return replace(self, surges=self.surges.with_columns(columns), **own)  # type: ignore[arg-type]

    def _arrays(self) -> list[tuple[str, Floats]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [(name, value) for name, value in values if isinstance(value, np.ndarray)]

    def run(self, values: Floats) -> tuple[Floats, Floats]:
        """Advance over `values`; return each cell's expected rate and its noise, in bit/s."""
        expected = np.empty((len(values), *self.level.shape), np.float32)
        spread = np.empty_like(expected)
        floor = (1 - _RECENT_SHARE) * np.maximum(self.usual_noise, _LEAST_NOISE) + _LEAST_NOISE / 2
        for rows in row_blocks(len(values), 8 * self.level.size):
            logs = np.log1p(values[rows] / self.offset)
            missing = np.isnan(logs)
            phases = self.surges.phases(logs, self._patience)
            levels, scales = expected[rows], spread[rows]
            for row, gaps in enumerate(missing.any(axis=1).tolist()):
                if phases[row] == Phase.RELEASED:
                    self.doubt = np.maximum(self.doubt, self.reach / 2)
                scales[row] = scale = _RECENT_SHARE * self.noise + floor + self.doubt
                levels[row] = self._step(
                    logs[row], missing[row] if gaps else None, scale, phases[row]
                )
            np.exp(np.maximum(levels, 0, out=levels), out=levels)
            scales *= levels * self.offset
            levels -= 1
            levels *= self.offset
        return expected, spread

    @property
    def _patience(self) -> int:
        return max(2, round(PATIENCE_HOURS / self.step_hours))

    def _step(self, logs: Floats, missing: Bools | None, scale: Floats, phase: int) -> Floats:
        """Take one bin in, and return the level that it is judged against."""
        error = self._error(logs, missing)
        back = np.abs(error - self.way_back) < 0.25 * np.abs(error)
        if np.count_nonzero(back):
            self._return(back & (self.memory > 0))
            error = self._error(logs, missing)
        self.memory -= self.step_hours
        if phase == Phase.HELD:
            return self.level

        gate = _GATE * scale
        moves = np.matvec(self.gain, error * (np.abs(error) < gate))
        expected: Floats = self.level + np.vecmat(moves, self.loadings)
        self.level = expected
        error = self._error(logs, missing)
        size = np.abs(error)
        inside = size < gate

        learned = (np.minimum(size, 4 * scale) - self.noise) * min(
            1, self.step_hours / _NOISE_HOURS
        )
        rate = np.maximum(self.doubt / scale, 1 - 2.718281828 ** (-self.step_hours / _LEVEL_HOURS))
        self.level = expected + rate * error * inside
        self.streak = np.where(inside, 0.7 * self.streak, self.streak + np.sign(error))
        if missing is None:
            self.noise += learned
            self.doubt = (self.doubt > 1e-4) * self.doubt / 2
        else:
            self.noise += learned * ~missing
            grown = self.doubt + self.reach * (self.step_hours / PATIENCE_HOURS)
            kept = (self.doubt > 1e-4) * self.doubt / 2
            self.doubt = np.where(missing, np.minimum(grown, self.reach), kept)

        lasting = np.abs(self.streak) > self._patience
        if phase == Phase.ACCEPTED or np.count_nonzero(lasting):
            self._accept(lasting | (phase == Phase.ACCEPTED), expected, error)
        return expected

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

    def _return(self, flows: Bools) -> None:
        self.level[flows] += self.way_back[flows]
        self.doubt[flows] = np.broadcast_to(self.reach, flows.shape)[flows] / 2
        self.way_back[flows] = 0


def _gain(loadings: Floats, correlations: Floats, noise: Floats, step_hours: float) -> Floats:
    """Weighted least squares, held back for components that the views agree on less."""
    weighted = loadings / (np.maximum(noise, _LEAST_NOISE) + 0.01) ** 2
    prior = (
        _PRIOR
        * step_hours
        * np.maximum(correlations, 1e-3) ** 4
        / np.arange(1, len(loadings) + 1) ** _DECAY
    )
    return np.linalg.solve(weighted @ loadings.T + np.diag(1 / prior), weighted)


_DECAY = 2
