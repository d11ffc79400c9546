"""Follow consecutive bins: the common move, each series' levels, and the terms of Q."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, keep_freed_memory, known_median, pick
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT, Levels
from tmanom.detector.multiview.second_view import ByClock
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.subspace import Subspace, node_moves
from tmanom.detector.multiview.terms import Residuals, Term, terms_in, terms_of, width_of
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_EPOCH, _HOUR = pd.Timestamp(0, tz="UTC"), pd.Timedelta(hours=1)
_CHUNK_CELLS = 1 << 18  # so that the terms' arrays stay in the processor's cache
_KEPT_CELLS = 1 << 22  # a term of more is worked out again when it is needed, to save memory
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
        self.series, self.loadings, self.width = series, subspace.loadings, traffic.bins_in(PERIOD)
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

        self.logs = np.full((self.periods * width, series.count), np.nan, np.float32)
        self.factors = np.zeros((len(self.logs), len(subspace.correlations)))
        own = slice(self.lead, self.stop)
        _remove_common_move(traffic, zone, series, subspace, self.logs[own], self.factors[own])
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

    def common(self, rows: slice) -> Floats:
        return (self.factors[rows] @ self.loadings).astype(np.float32)

    def residuals(self, first: int, stop: int) -> list[Residuals]:
        """Of each span, as periods by bins by series."""
        width, shape = self.width, (stop - first, self.width, self.series.count)
        rows = slice(first * width, stop * width)
        logs, common = self.logs[rows].reshape(shape), self.common(rows).reshape(shape)
        level, noise = (each[first - 1 : stop - 1, :, None] for each in (self.level, self.noise))
        window = self.logs[rows.start - width + 1 : rows.stop]
        short, long = level[:, SHORT], level[:, LONG]
        away, lasting = logs - long, _moving_mean(window, width).reshape(shape) - long
        # In logs one deep dip outweighs its half hour, so a fall must hold in the bin before too.
        before = window[max(width - 2, 0) :][: len(logs) * width].reshape(shape) - long
        np.fmax(lasting, np.minimum(before, 0, out=before), out=lasting)
        return [
            Residuals(logs - short, tuning.SIGNIFICANT * away, common + short, noise[:, SHORT]),
            Residuals(lasting, away, common + long, noise[:, LONG]),
        ]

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
        if self.width * self.series.count > _CHUNK_CELLS:
            keep_freed_memory()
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
            term: np.zeros((self.periods, self.width, each.shape[1]), np.float32)
            for term, each in peaks.items()
            if each.size * self.width <= _KEPT_CELLS
        }

        def note(periods: slice, terms: dict[Term, Floats]) -> None:
            for term, values in terms.items():
                values.max(axis=1, out=peaks[term][periods])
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
        rests, kept = {}, {}
        for term in (term for term in peaks if term.span == LONG):
            rest = np.zeros((self.periods + lag, peaks[term].shape[1]), np.float32)
            rest[1 : 1 + lag] = self._memory.rests.get(term, rest)[:lag]
            for period in range(1, self.periods):
                np.maximum(
                    rest[period + lag - 1] * decay, peaks[term][period], out=rest[period + lag]
                )
            rests[term], kept[term] = rest, rest[self.whole : self.whole + lag].copy()
        return rests, replace(self._memory, rests=kept)


def _remove_common_move(
    traffic: TrafficMatrix,
    zone: ZoneInfo,
    series: Series,
    subspace: Subspace,
    logs: Floats,
    factors: Floats,
) -> None:
    """Fill in each bin's `factors`, and each series' `logs` less the move that those explain."""
    flows, nodes, groups = series.flow_columns, series.node_columns, series.groups
    priors, standardiser = subspace.prior(traffic, zone), subspace.standardiser
    centre = series.logs(groups.sum(series.rates(standardiser.centres[-1])))
    heard = groups.sum(subspace.weights) > 0

    def fill(rows: slice) -> None:
        bins = traffic.rows(rows.start, rows.stop)
        own, prior = series.logs(bins.values), priors[rows]
        moves = node_moves(standardiser.departures(own, bins), subspace.weights, series)
        factors[rows] = prior + subspace.correction(moves, prior)
        common = (factors[rows] @ subspace.loadings).astype(np.float32)
        totals = groups.sum(bins.values)
        if np.isnan(totals.sum()):
            usual = series.rates(standardiser.centres_at(bins) + common[:, flows])
            totals = _totals_with_gaps(bins.values, usual, series)
        totals = series.logs(totals)
        np.subtract(own, common[:, flows], out=logs[rows, flows])
        np.subtract(totals, common[:, nodes], out=logs[rows, nodes])
        # The common move holds any change of the whole network, so only the clock may excuse one.
        if isinstance(subspace.second, ByClock):
            totals -= prior @ subspace.loadings[:, nodes]
        middle = known_median(np.where(heard, totals - centre, np.nan).T)
        logs[rows, -1] = np.where(bins.present, middle + centre.max(), np.nan)

    in_parallel(fill, runs(len(traffic), _CHUNK_CELLS // series.count))


def _totals_with_gaps(rates: Floats, usual: Floats, series: Series) -> Floats:
    """A missing flow counts as usual, unless that would be more of a total than its noise hides."""
    missing = np.isnan(rates)
    guessed = series.groups.sum(usual * missing)
    trusted = guessed <= tuning.GATE * tuning.MIN_NOISE * series.groups.sum(usual)
    trusted &= series.groups.max(~missing) > 0
    return np.where(trusted, series.groups.sum(np.nan_to_num(rates)) + guessed, np.nan)


def _moving_mean(logs: Floats, width: int) -> Floats:
    """The mean of the known cells of each `width` rows."""
    count = len(logs) - width + 1

    def summed(cells: Floats) -> Floats:
        total = cells[:count].copy()
        for shift in range(1, width):
            total += cells[shift : shift + count]
        return total

    mean = summed(logs)
    if not np.isnan(mean.sum()):
        mean /= np.float32(width)
        return mean
    known = ~np.isnan(logs)
    with np.errstate(invalid="ignore"):
        return summed(np.where(known, logs, 0)) / summed(known.astype(np.float32))
