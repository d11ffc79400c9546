"""Follow consecutive bins: the common move, each series' levels, and the terms of Q."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, keep_freed_memory, pick
from tmanom.detector import tuning
from tmanom.detector.multiview.common_move import remove_common_move
from tmanom.detector.multiview.levels import LONG, Levels
from tmanom.detector.multiview.residuals import Residuals, residuals_of
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.terms import Term, terms_in, terms_of, width_of
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_EPOCH, _HOUR = pd.Timestamp(0, tz="UTC"), pd.Timedelta(hours=1)
_CHUNK_CELLS = 1 << 18  # so that the terms' arrays stay in the processor's cache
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

    def with_columns(self, flows: Ints, series: Ints) -> Memory:
        rests = {
            term: pick(each, flows, 0) if term.level == "flow" else each
            for term, each in self.rests.items()
        }
        logs = pick(self.logs, series, float(np.log(tuning.LOG_OFFSET)))
        return Memory(self.end, self.levels.with_columns(series), logs, self.factors, rests)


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
        self.loadings = subspace.loadings.astype(np.float32)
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

        self.logs = np.empty((self.periods * width, series.count), np.float32)
        self.logs[: self.lead] = self.logs[self.stop :] = np.nan
        self.factors = np.zeros((len(self.logs), len(subspace.correlations)))
        own = slice(self.lead, self.stop)
        self.factors[own] = remove_common_move(traffic, zone, series, subspace, self.logs[own])
        if memory is None:
            first_day = np.flatnonzero(traffic.present)[: traffic.bins_in("1D")]
            levels, rests = Levels.starting(self.logs[own], first_day, traffic.step / _HOUR), {}
        else:
            self.logs[: len(memory.logs)] = memory.logs
            self.factors[: len(memory.logs)] = memory.factors
            levels, rests = memory.levels, memory.rests
        self.whole = self.stop // width
        self._kept: dict[Term, Floats] = {}
        past = self.logs[width : self.whole * width].reshape(-1, width, series.count)
        # These begin at period 1.
        self.level, self.noise, levels = levels.run(past, self.hours_a_period)
        kept = slice((self.whole - 1) * width, self.stop)
        self._memory = Memory(
            traffic.end, levels, self.logs[kept].copy(), self.factors[kept].copy(), rests
        )

    def common(self, rows: slice | Ints) -> Floats:
        return self.factors[rows].astype(np.float32) @ self.loadings

    def residuals(self, first: int, stop: int) -> list[Residuals]:
        """Of each span, in those periods."""
        logs = self.logs.reshape(-1, self.width, self.series.count)[first - 1 : stop]
        # The common move is slow, so that of a period's first measured bin scales them all.
        rows = np.arange(first, stop) * self.width + np.isnan(logs[1:, :, -1]).argmin(axis=1)
        own = slice(first - 1, stop - 1)
        return residuals_of(logs, self.level[own], self.noise[own], self.common(rows))

    def terms(self, periods: slice, wanted: Collection[Term]) -> dict[Term, Floats]:
        """As periods by bins by series. They must not be changed."""
        found = {term: self._kept[term][periods] for term in wanted if term in self._kept}
        if lacking := [term for term in wanted if term not in found]:
            found |= terms_of(self.residuals(periods.start, periods.stop), self.series, lacking)
        return {term: found[term] for term in wanted}

    def for_each_chunk(
        self, use: Callable[[slice, dict[Term, Floats]], None], first: int = 1
    ) -> None:
        """Call `use` with runs of periods and all their terms."""
        in_parallel(
            lambda each: use(each, self.terms(each, terms_in(self.series))),
            runs(self.periods, _CHUNK_CELLS // (self.width * self.series.count), first),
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

        So it fires at an onset or a new extreme, and then rests. This completes the memory.
        """
        lag = 2  # periods: a change takes one to fill the mean, so the last peak is its own onset
        decay = float(np.exp(-self.hours_a_period / tuning.LONG_MEMORY))
        terms = [term for term in peaks if term.span == LONG]
        edges = np.cumsum([peaks[term].shape[1] for term in terms])
        table = np.zeros((self.periods + lag, edges[-1]), np.float32)
        rests = dict(zip(terms, np.split(table, edges[:-1], axis=1), strict=True))
        for term, rest in rests.items():
            rest[1 : 1 + lag] = self._memory.rests.get(term, rest)[:lag]
            rest[1 + lag :] = peaks[term][1:]
        for before, rest in pairwise(table[lag:]):
            np.maximum(before * decay, rest, out=rest)
        kept = {term: rest[self.whole : self.whole + lag].copy() for term, rest in rests.items()}
        return rests, replace(self._memory, rests=kept)
