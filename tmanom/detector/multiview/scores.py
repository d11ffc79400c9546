"""What a run comes to: Q for each bin, the series behind it, and each flow's expected rate."""

from __future__ import annotations

from itertools import compress

import numpy as np

from tmanom.arrays import Floats, Ints, or_zero
from tmanom.detector.cause import Cause, Level
from tmanom.detector.multiview.common_move import network_centre
from tmanom.detector.multiview.run import Run, Stretch
from tmanom.detector.multiview.spans import LONG, SHORT
from tmanom.detector.multiview.statistic import Tail, q_statistic, weight, weighted
from tmanom.detector.multiview.terms import Evidence, Term, shift_ends
from tmanom.traffic.measures import Measure

_MAX_CAUSES = 32
_ROUNDING = 0.999  # one bin's terms, worked out again, may differ in their last digits


class MultiViewScores:
    """Of all measures. `bits` are the same bins' rates."""

    def __init__(self, parts: dict[Measure, MeasureScores], bits: Floats) -> None:
        self.parts, self._bits = parts, bits
        self.strongest = [item for part in parts.values() for item in part.strongest.items()]
        self.q = q_statistic(self.strongest, parts["bits"].run.series.parameters)

    def expected(self, rows: slice, measure: Measure) -> tuple[Floats, Floats]:
        """A forecast: of packets, too, it counts on the bits that were expected."""
        bits = self.parts["bits"].expected(rows)
        if measure == "bits":
            return bits
        part = self.parts[measure]
        expected, spread = part.expected(rows)
        per_bit = np.nan_to_num(part.run.series.per_bit)
        return expected + per_bit * bits[0], np.hypot(spread, per_bit * bits[1])

    def causes(self, row: int, limit: float) -> list[Cause]:
        """The top series is a cause even if it passed only with the others' help."""
        tops = {name: float(part.shares[row].max()) for name, part in self.parts.items()}
        least, causes = min(limit, max(tops.values())), []
        for name, part in self.parts.items():
            if tops[name] >= least:
                explained = or_zero(part.run.series.per_bit * self._bits[row])
                causes += part.causes(row, limit, least, explained)
        return sorted(causes, key=lambda cause: -cause.score)


class MeasureScores:
    """The bins of a run, from its traffic's row `first` on."""

    def __init__(
        self, run: Run, tails: dict[Term, Tail], rests: dict[Term, Floats], first: int = 0
    ) -> None:
        self.run, self._tails, self._rests, self._lead = run, tails, rests, run.lead + first
        strongest = {term: np.zeros((run.periods, run.width), np.float32) for term in tails}

        def note(periods: slice, term: Term, values: Floats) -> None:
            strongest[term][periods] = self._scaled(periods, term, values).max(axis=-1)

        run.for_each_chunk(note, self._lead // run.width)
        own = slice(self._lead, run.stop)
        self.strongest = {term: top.ravel()[own] for term, top in strongest.items()}
        # Bins by terms: the part that each one's highest series has in Q.
        self.shares = np.square(weighted(self.strongest.items(), run.series.parameters)).T

    def _scaled(self, periods: slice, term: Term, values: Floats) -> Floats:
        scaled: Floats = values / self._tails[term].at(self.run.clock[periods])[:, None]
        if term.span == LONG:
            scaled *= values > self._rests[term][periods, None]
        return scaled

    def causes(self, row: int, limit: float, least: float, explained: Floats) -> list[Cause]:
        """The series whose own part of Q is `least` or more; `explained` is expected too."""
        run, found = self.run, []
        period, place = divmod(self._lead + row, run.width)
        stretch = next(run.stretches(period, period + 1))
        wanted = list(compress(self.strongest, self.shares[row] >= _ROUNDING**2 * least))
        for term, values in run.terms(stretch, wanted).items():
            scaled = self._scaled(stretch.periods, term, values)[0, place]
            shares = np.square(weight(term, run.series.parameters) * scaled.clip(0))
            passing = np.flatnonzero(shares >= _ROUNDING * least)
            best = passing[np.argsort(-shares[passing], kind="stable")[:_MAX_CAUSES]]
            found += [(float(shares[index] / limit), term, int(index)) for index in best]
        found = sorted(found, reverse=True)[:_MAX_CAUSES]
        spans = {term.span for _, term, _ in found}
        rates = {span: self.expected(slice(row, row + 1), span) for span in spans}
        expected = {span: rates[span][0][0] + explained for span in spans}
        return [
            Cause(
                *self._located(term, index, stretch, place),
                rose=term.rose,
                span="long" if term.span == LONG else "short",
                score=score,
                expected=expected[term.span],
                spread=rates[term.span][1][0],
                measure=run.series.measure,
            )
            for score, term, index in found
        ]

    def _located(self, term: Term, index: int, stretch: Stretch, place: int) -> tuple[Level, Ints]:
        series = self.run.series
        if series.filters and term.level in series.filters.kinds:
            return series.filters.located(term.level, index)
        if term.level == "flow":
            return "flow", np.array([index])
        if term.level == "network":
            return "network", np.arange(len(series.flows))
        members = series.groups.members(index)
        if term.level == "shift":
            short = Evidence.of(self.run.residuals(stretch)[SHORT], series.parameters)
            return "shift", shift_ends(short, place, members)
        return "origin" if series.groups.is_origin(index) else "destination", members

    def expected(self, rows: slice, span: int = SHORT) -> tuple[Floats, Floats]:
        """Each flow's rate, and its noise. A rate that keeps to a habit is as expected."""
        run, series = self.run, self.run.series
        first, stop = self._lead + rows.start, self._lead + rows.stop
        expected, spread = np.empty((2, stop - first, len(series.flows)), np.float32)
        for stretch in run.stretches(first // run.width, -(-stop // run.width)):
            begin, end = stretch.periods.start * run.width, stretch.periods.stop * run.width
            own = np.arange(max(first, begin), min(stop, end))
            periods, places = divmod(own - begin, run.width)
            level, noise = stretch.level[periods], stretch.noise[periods]
            logs = self._forecast(own, stretch.logs[periods + 1, places], level, noise, span)
            expected[own - first] = series.rates(logs)
            spread[own - first] = noise[:, span, series.flow_columns] * np.exp(logs) * series.unit
        if len(series.habits.columns):
            bins = slice(first - run.lead, stop - run.lead)
            rates = series.unexplained(run.traffic.rows(bins.start, bins.stop)).values
            is_habit = series.habits.kept(rates, run.hours[bins])
            expected[is_habit] = rates[is_habit]
        return expected, spread

    def _forecast(self, rows: Ints, now: Floats, level: Floats, noise: Floats, span: int) -> Floats:
        """The flows' logs. A short level far from the long one may be an incident's own.

        So the long one stands for a flow that is back at it, and for all if their total is far.
        """
        flows, parameters = self.run.series.flow_columns, self.run.series.parameters
        short, long, far = level[:, SHORT], level[:, LONG], float(np.log(parameters.far_factor))
        by_day = (self._common(rows, now, long, noise[:, LONG]) + long)[:, flows]
        if span == LONG:
            return by_day
        by_hour = (self._common(rows, now, short, noise[:, SHORT]) + short)[:, flows]
        is_far = np.abs(short - long) > np.minimum(parameters.gate * noise[:, LONG], far)
        is_back = is_far & (np.abs(now - long) < np.abs(now - short))
        ratio = np.exp(by_hour).sum(axis=1) / np.exp(by_day).sum(axis=1)
        all_far = np.abs(np.log(ratio)) > far
        return np.where(is_back[:, flows] | all_far[:, None], by_day, by_hour)

    def _common(self, rows: Ints, now: Floats, level: Floats, noise: Floats) -> Floats:
        """The common move, but not where it has followed a change of the whole network.

        There the clock's forecast stands, with what the nodes' vote has lately added to it.
        """
        run, loadings = self.run, self.run.subspace.loadings
        common: Floats = run.factors[rows] @ loadings
        bound = run.series.parameters.network_change * noise[:, -1]
        if (changed := np.abs(now[:, -1] - level[:, -1]) > bound).any():
            voted = level[changed, -1] - network_centre(run.series, run.subspace)
            common[changed] = run.by_clock[rows[changed] - run.lead] @ loadings + voted[:, None]
        return common
