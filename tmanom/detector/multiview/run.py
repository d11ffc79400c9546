"""Follow consecutive bins: the common move, each series' levels, and the terms of Q."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import CACHED_CELLS, Floats, Ints, keep_freed_memory, pick
from tmanom.detector import tuning
from tmanom.detector.multiview.common_move import CommonMove
from tmanom.detector.multiview.flatness import Flatness
from tmanom.detector.multiview.levels import LONG, Levels
from tmanom.detector.multiview.residuals import Residuals, residuals_of
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.stretches import Logs, Stretch, Stretches
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.terms import Term, terms_in, terms_of, width_of
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_EPOCH, _HOUR = pd.Timestamp(0, tz="UTC"), pd.Timedelta(hours=1)
# A term of more cells is worked out again when it is needed, to save memory. The flows' are cheap.
_KEPT_CELLS, _KEPT_FLOW_CELLS = 1 << 26, 1 << 22
_MAX_GAP = "4D"  # by then all is forgotten, so a longer gap need not be walked through


@dataclass(frozen=True, eq=False)
class Memory:
    """What is carried from one call to the next."""

    end: pd.Timestamp  # of the last bin seen
    levels: Levels  # at the end of the last whole period
    logs: Floats  # of that period's bins and any since, less the common move
    factors: Floats  # of the same bins
    rests: dict[Term, Floats]  # of the next periods; see `Run.rests`
    flatness: Flatness | None = None

    def with_columns(self, flows: Ints, series: Ints) -> Memory:
        rests = {
            term: pick(each, flows, 0) if term.level == "flow" else each
            for term, each in self.rests.items()
        }
        logs = pick(self.logs, series, float(np.log(tuning.LOG_OFFSET)))
        return replace(self, levels=self.levels.with_columns(series), logs=logs, rests=rests)


class Run:
    """Bins in whole periods of half an hour, on the UTC clock; the first period is a past one."""

    def __init__(
        self,
        traffic: TrafficMatrix,
        zone: ZoneInfo,
        series: Series,
        subspace: Subspace,
        memory: Memory | None,
    ) -> None:
        keep_freed_memory()
        self.series, self.width = series, traffic.bins_in(PERIOD)
        width, self.hours_a_period = self.width, self.width * traffic.step / _HOUR
        gap = 0 if memory is None else (traffic.start - memory.end) // traffic.step
        gap -= max(gap - traffic.bins_in(_MAX_GAP), 0) // width * width
        place = (traffic.start - _EPOCH) // traffic.step
        self.lead = gap + width + (place - gap) % width  # rows before the traffic's first
        self.stop = self.lead + len(traffic)
        self.periods = -(-self.stop // width)
        starts = pd.date_range(
            traffic.time_of(-self.lead), periods=self.periods, freq=width * traffic.step
        )
        clock = starts.tz_convert(zone).tz_localize(None)
        self.hours: Ints = np.asarray((clock - clock.min().floor("D")) // _HOUR)

        self.move = move = CommonMove(traffic, zone, series, subspace)
        self.measured_bins = int(move.present.sum())
        self._memory, self._end = memory, traffic.end
        self._loadings, self._kept = move.loadings, dict[Term, Floats]()
        self._factors = np.zeros((self.periods * width, len(subspace.correlations)))
        self._factors[self.lead : self.stop] = move.factors
        self._logs = Logs(move, self.lead, memory.logs if memory else None)
        if memory is None:
            levels = Levels.starting(self._logs.first_day(), traffic.step / _HOUR)
        else:
            levels, self._factors[: len(memory.factors)] = memory.levels, memory.factors
        self.stretches = Stretches(self._logs, levels, width, self.hours_a_period)
        flatness = (memory and memory.flatness) or Flatness.unknown(move.totals.shape[1])
        self._flat, self._flatness = flatness.run(
            move.totals, self.lead, width, self.hours_a_period
        )

    def common(self, rows: slice | Ints) -> Floats:
        return self._factors[rows].astype(np.float32) @ self._loadings

    def residuals(self, stretch: Stretch) -> list[Residuals]:
        """Of each span."""
        # The common move is slow, so that of a period's first measured bin scales them all.
        places = np.isnan(stretch.logs[1:, :, -1]).argmin(axis=1)
        common = self.common(np.r_[stretch.periods] * self.width + places)
        return residuals_of(stretch.logs, stretch.level, stretch.noise, common)

    def period(self, period: int) -> Stretch:
        return next(self.stretches.over(period, period + 1))

    def terms(self, stretch: Stretch, wanted: Collection[Term]) -> dict[Term, Floats]:
        """As periods by bins by series. They must not be changed."""
        found = {term: self._kept[term][stretch.periods] for term in wanted if term in self._kept}
        if lacking := [term for term in wanted if term not in found]:
            flat = self._flat[stretch.periods, None]
            found |= terms_of(self.residuals(stretch), flat, self.series, lacking)
        return {term: found[term] for term in wanted}

    def for_each_chunk(
        self, use: Callable[[slice, dict[Term, Floats]], None], first: int = 1
    ) -> None:
        """Call `use` with runs of periods and all their terms."""
        size = CACHED_CELLS // (self.width * self.series.count)
        for stretch in self.stretches.over(first, self.periods):
            chunks = runs(stretch.periods.stop, size, stretch.periods.start)
            in_parallel(
                lambda chunk: use(chunk.periods, self.terms(chunk, terms_in(self.series))),
                [stretch.within(each.start, each.stop) for each in chunks],
            )

    def peaks(self) -> dict[Term, Floats]:
        """Each term's highest value, as periods by series; 0 where nothing was measured."""
        peaks = {
            term: np.zeros((self.periods, width_of(term, self.series)), np.float32)
            for term in terms_in(self.series)
        }
        kept = {
            term: np.empty((self.periods, self.width, each.shape[1]), np.float32)
            for term, each in peaks.items()
            if each.size * self.width <= (_KEPT_FLOW_CELLS if term.level == "flow" else _KEPT_CELLS)
        }

        def note(periods: slice, terms: dict[Term, Floats]) -> None:
            for term, values in terms.items():
                np.maximum.reduce(values, 1, out=peaks[term][periods])
                if term in kept:
                    kept[term][periods] = values

        self.for_each_chunk(note)
        self._kept = kept
        return peaks

    def rests(self, peaks: dict[Term, Floats]) -> tuple[dict[Term, Floats], Memory]:
        """What each long term must pass in each period: its decayed earlier peak.

        So it fires at an onset or a new extreme, and then rests. The memory comes with it.
        """
        lag = 2  # periods: a change takes one to fill the mean, so the last peak is its own onset
        decay = float(np.exp(-self.hours_a_period / tuning.LONG_MEMORY))
        terms = [term for term in peaks if term.span == LONG]
        edges = np.cumsum([peaks[term].shape[1] for term in terms])
        table = np.zeros((self.periods + lag, edges[-1]), np.float32)
        rests = dict(zip(terms, np.split(table, edges[:-1], axis=1), strict=True))
        for term, rest in rests.items():
            rest[1 : 1 + lag] = self._memory.rests[term][:lag] if self._memory else 0
            rest[1 + lag :] = peaks[term][1:]
        for before, rest in pairwise(table[lag:]):
            np.maximum(before * decay, rest, out=rest)
        whole = self.stop // self.width
        kept = {term: rest[whole : whole + lag].copy() for term, rest in rests.items()}
        last = slice((whole - 1) * self.width, self.stop)
        logs, factors = self._logs.rows(last.start, last.stop), self._factors[last].copy()
        levels = self.stretches.final_levels()
        return rests, Memory(self._end, levels, logs, factors, kept, self._flatness)
