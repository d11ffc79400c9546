"""Take consecutive bins through steps 2 to 4. All blocking, caching and threading is here.

A run's rows lie in whole periods of half an hour on the UTC clock, of which the first is a past
one. A large run holds a stretch of periods at a time, and works terms out in smaller chunks.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, pick, row_blocks
from tmanom.detector.multiview import common_move, spans, statistic
from tmanom.detector.multiview.habits import local_hours
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.spans import LONG, Gains, Levels, Residuals
from tmanom.detector.multiview.statistic import REST_LAG
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.terms import Term, terms_in, terms_of
from tmanom.detector.multiview.views import ByClock
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_EPOCH, _HOUR = pd.Timestamp(0, tz="UTC"), pd.Timedelta(hours=1)
_MAX_GAP = "4D"  # by then all is forgotten, so a longer gap need not be walked through
_CHUNK_CELLS = 1 << 18  # so many stay in the processor's cache
_STRETCH_CELLS = 1 << 23
_WHOLE_CELLS = 1 << 26  # a run of no more is one stretch, so nothing is worked out twice
_KEPT_CELLS = 1 << 22  # a term of more is worked out again when it is needed


class State(NamedTuple):
    """At the end of a period."""

    levels: Levels
    steps: Floats  # see `spans.flatness`


@dataclass(frozen=True, eq=False, kw_only=True)
class Memory:
    """What is carried from one run to the next."""

    end: pd.Timestamp  # of the last bin seen
    state: State  # after the last whole period
    logs: Floats  # of that period's bins and any since, less the common move
    factors: Floats  # of the same bins
    rests: dict[Term, Floats]  # of the next periods

    def with_columns(self, flows: Ints, columns: Ints, series: Series) -> Memory:
        levels = self.state.levels.with_columns(columns, series.idle, series.parameters.min_noise)
        rests = {
            term: pick(rest, flows, 0) if term.level == "flow" else rest
            for term, rest in self.rests.items()
        }
        logs = pick(self.logs, columns, series.idle)
        return replace(self, state=State(levels, self.state.steps), logs=logs, rests=rests)


class Stretch(NamedTuple):
    periods: slice
    logs: Floats  # periods by bins by series, from the period before
    level: Floats  # periods by spans by series, as each period begins
    noise: Floats
    flatness: Floats  # periods by node totals

    def within(self, first: int, stop: int) -> Stretch:
        first, stop = max(first, self.periods.start), min(stop, self.periods.stop)
        own = slice(first - self.periods.start, stop - self.periods.start)
        logs, periods = self.logs[own.start : own.stop + 1], slice(first, stop)
        return Stretch(periods, logs, self.level[own], self.noise[own], self.flatness[own])


class Run:
    def __init__(
        self,
        traffic: TrafficMatrix,
        zone: ZoneInfo,
        series: Series,
        subspace: Subspace,
        memory: Memory | None,
    ) -> None:
        self.traffic, self.series, self.subspace = traffic, series, subspace
        self.hours = local_hours(traffic, zone)
        self.width = width = traffic.bins_in(PERIOD)  # rows a period
        self.gains = Gains.of(width * traffic.step / _HOUR, series.parameters)
        gap = 0 if memory is None else (traffic.start - memory.end) // traffic.step
        gap -= max(gap - traffic.bins_in(_MAX_GAP), 0) // width * width
        place = (traffic.start - _EPOCH) // traffic.step
        self.lead = gap + width + (place - gap) % width  # rows before the traffic's first
        self.stop = self.lead + len(traffic)
        self.periods, self._whole_periods = -(-self.stop // width), self.stop // width
        start = traffic.time_of(-self.lead)
        times = pd.date_range(start, periods=self.periods, freq=width * traffic.step)
        local = times.tz_convert(zone).tz_localize(None)
        self.clock: Ints = np.asarray((local - local.min().floor("D")) // _HOUR)  # of each period
        self._memory, self._kept = memory, dict[Term, Floats]()

        prior = common_move.prior_factors(traffic, zone, series, subspace)
        self.by_clock = prior if isinstance(subspace.second, ByClock) else np.zeros_like(prior)
        self.factors = np.zeros((self.periods * width, prior.shape[1]), np.float32)
        self.factors[self.lead : self.stop] = self._voted(prior)
        if memory:
            self.factors[: len(memory.factors)] = memory.factors

        cells = width * series.count
        is_small = self.periods * cells <= _WHOLE_CELLS
        self._size = self.periods if is_small else max(_STRETCH_CELLS // cells, 1)
        self._states = [memory.state if memory else self._first_state()]  # before each stretch
        self._last: Stretch | None = None

    def watched(self, rows: slice) -> TrafficMatrix:
        """Those of the traffic's bins."""
        return self.series.watched(self.traffic.rows(rows.start, rows.stop), self.hours[rows])

    def _voted(self, prior: Floats) -> Floats:
        def moves_of(rows: slice) -> Floats:
            bins = self.watched(rows)
            return common_move.trusted_moves(bins, prior[rows], self.series, self.subspace)

        def vote(rows: slice) -> Floats:
            return common_move.vote(moves[rows], prior[rows], self.subspace)

        moves = np.vstack(in_parallel(moves_of, runs(len(prior), self._chunk_rows)))
        return np.vstack(in_parallel(vote, runs(len(prior), _CHUNK_CELLS // moves.shape[1])))

    @property
    def _chunk_rows(self) -> int:
        return max(_CHUNK_CELLS // self.series.count, self.width)

    def _logs(self, first: int, stop: int) -> Floats:
        """Those rows of the run, less the common move."""
        logs = np.full((stop - first, self.series.count), np.nan, np.float32)

        def fill(rows: slice) -> None:
            bins = slice(rows.start - self.lead, rows.stop - self.lead)
            logs[rows.start - first : rows.stop - first] = common_move.remainders(
                self.watched(bins),
                self.factors[rows],
                self.by_clock[bins],
                self.series,
                self.subspace,
            )

        in_parallel(fill, runs(min(stop, self.stop), self._chunk_rows, max(first, self.lead)))
        if self._memory:
            earlier = self._memory.logs[first:stop]
            logs[: len(earlier)] = earlier
        return logs

    def _first_state(self) -> State:
        """From a day of measured bins; for a series that begins later, from its own first ones."""
        present = self.traffic.in_measure(self.series.measure).present
        rows = np.flatnonzero(present)[: self.traffic.bins_in("1D")]
        day = self._logs(self.lead, self.lead + rows.max(initial=0) + 1)[rows]
        empty = self.series.node_columns.start + np.flatnonzero(self.series.sizes == 0)
        if len(late := np.setdiff1d(np.flatnonzero(np.isnan(day).all(axis=0)), empty)):
            blocks = row_blocks(self.stop, self.series.count)
            later = np.vstack([self._logs(block.start, block.stop)[:, late] for block in blocks])
            for column, logs in zip(late, later.T, strict=True):
                known = logs[~np.isnan(logs)][: len(day)]
                day[: len(known), column] = known
        levels = Levels.starting(day, self.traffic.step / _HOUR, self.series.parameters)
        return State(levels, steps=np.zeros((2, len(self.series.sizes)), np.float32))

    def stretches(self, first: int, stop: int) -> Iterator[Stretch]:
        """Those periods, in as many parts as they lie in. Earlier ones must have been asked for."""
        for index in range((first - 1) // self._size, (stop - 2) // self._size + 1):
            start = 1 + index * self._size
            if self._last is None or self._last.periods.start != start:
                self._last = None  # to save memory
                self._last = self._follow(index, start, min(start + self._size, self.periods))
            yield self._last.within(first, stop)

    def _follow(self, index: int, first: int, stop: int) -> Stretch:
        series, state, width = self.series, self._states[index], self.width
        logs = self._logs((first - 1) * width, stop * width).reshape(-1, width, series.count)
        whole, nodes = logs[: 1 + self._whole_periods - first], series.node_columns
        level, noise, levels = state.levels.follow(whole[1:], self.gains, series.parameters)
        factors = self.factors.reshape(self.periods, width, -1)[first - 1 :][: len(whole)]
        totals = whole[..., nodes] + factors @ self.subspace.loadings[:, nodes]
        flatness, steps = spans.flatness(totals, state.steps, self.gains, series.parameters)
        self._states[index + 1 : index + 2] = [State(levels, steps)]
        return Stretch(slice(first, stop), logs, level, noise, flatness)

    def residuals(self, stretch: Stretch) -> list[Residuals]:
        """Of each span."""
        # The common move is slow, so that of a period's first measured bin scales them all.
        places = np.isnan(stretch.logs[1:]).all(axis=2).argmin(axis=1)
        rows = np.r_[stretch.periods] * self.width + places
        common, parameters = self.factors[rows] @ self.subspace.loadings, self.series.parameters
        return spans.residuals(stretch.logs, stretch.level, stretch.noise, common, parameters)

    def terms(self, stretch: Stretch, wanted: Collection[Term]) -> dict[Term, Floats]:
        """As periods by bins by series. They must not be changed."""
        found = {term: self._kept[term][stretch.periods] for term in wanted if term in self._kept}
        if lacking := [term for term in wanted if term not in found]:
            found |= terms_of(self.residuals(stretch), stretch.flatness, self.series, lacking)
        return found

    def for_each_chunk(self, use: Callable[[slice, Term, Floats], None], first: int = 1) -> None:
        """Call `use` with runs of periods, a term, and its values in them."""
        terms = terms_in(self.series)

        def work(chunk: Stretch) -> None:
            for term, values in self.terms(chunk, terms).items():
                use(chunk.periods, term, values)

        size = _CHUNK_CELLS // (self.width * max(terms.values()))
        for stretch in self.stretches(first, self.periods):
            chunks = runs(stretch.periods.stop, max(size, 1), stretch.periods.start)
            in_parallel(work, [stretch.within(chunk.start, chunk.stop) for chunk in chunks])

    def peaks(self) -> dict[Term, Floats]:
        """Each term's highest value, as periods by series; 0 where nothing was measured."""
        widths = terms_in(self.series)
        peaks = {term: np.zeros((self.periods, widths[term]), np.float32) for term in widths}
        kept = {
            term: np.empty((self.periods, self.width, widths[term]), np.float32)
            for term in widths
            if peaks[term].size * self.width <= _KEPT_CELLS
        }

        def note(periods: slice, term: Term, values: Floats) -> None:
            peaks[term][periods] = values.max(axis=1)
            if term in kept:
                kept[term][periods] = values

        self.for_each_chunk(note)
        self._kept = kept
        return peaks

    def rests(self, peaks: dict[Term, Floats]) -> dict[Term, Floats]:
        """Of the long terms."""
        found, hours, parameters = {}, self.gains.hours, self.series.parameters
        for term, own in peaks.items():
            if term.span == LONG:
                zeros = np.zeros((REST_LAG, own.shape[1]), np.float32)
                carried = self._memory.rests[term] if self._memory else zeros
                found[term] = statistic.rests(own, carried, hours, parameters)
        return found

    def memory(self, rests: dict[Term, Floats]) -> Memory:
        """After the run has been followed to its end."""
        whole = self._whole_periods
        first = (whole - 1) * self.width
        return Memory(
            end=self.traffic.end,
            state=self._states[-1],
            logs=self._logs(first, self.stop),
            factors=self.factors[first : self.stop].copy(),
            rests={term: rest[whole : whole + REST_LAG].copy() for term, rest in rests.items()},
        )
