"""One measure's terms on their scales, and the series that they came from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import compress

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector import tuning
from tmanom.detector.cause import Cause, Level, Span
from tmanom.detector.multiview.levels import LONG, SHORT
from tmanom.detector.multiview.residuals import Residuals
from tmanom.detector.multiview.run import Run
from tmanom.detector.multiview.terms import Term, shift_ends, weight, weighted

_MAX_CAUSES = 32
_FAR = float(np.log(2))
_ROUNDING = 0.999  # one bin's terms, worked out again, may differ in their last digits


class MeasureScores:
    """The bins of a run, from its traffic's row `first` on."""

    def __init__(
        self, run: Run, tails: dict[Term, Floats], rests: dict[Term, Floats], first: int = 0
    ) -> None:
        self.run, self.tails, self._rests, self._lead = run, tails, rests, run.lead + first
        strongest = {term: np.zeros((run.periods, run.width), np.float32) for term in tails}

        def note(periods: slice, terms: dict[Term, Floats]) -> None:
            for term, values in terms.items():
                strongest[term][periods] = self._scaled(term, values, periods).max(axis=-1)

        run.for_each_chunk(note, self._lead // run.width)
        own = slice(self._lead, run.stop)
        self.strongest = {term: each.ravel()[own] for term, each in strongest.items()}
        # Bins by terms: the part that each one's highest series has in Q.
        self._parts = np.square(weighted(self.strongest.items())).T
        self._last_expected: tuple[tuple[int, int, int], tuple[Floats, Floats]] | None = None

    def _scaled(self, term: Term, values: Floats, periods: slice) -> Floats:
        scaled: Floats = values / self.tails[term][self.run.hours[periods] % 24, None]
        if term.span == LONG:
            scaled *= values > self._rests[term][periods, None]
        return scaled

    def expected(self, rows: slice, span: int = SHORT) -> tuple[Floats, Floats]:
        """The arrays must not be changed: a flagged bin asks for the same ones twice."""
        key = self._lead + rows.start, self._lead + rows.stop, span
        if (last := self._last_expected) is None or last[0] != key:
            last = self._last_expected = key, self._expected(*key)
        return last[1]

    def _expected(self, first: int, stop: int, span: int) -> tuple[Floats, Floats]:
        run = self.run
        expected, spread = np.empty((2, stop - first, len(run.series.flows)), np.float32)
        for stretch in run.stretches.over(first // run.width, -(-stop // run.width)):
            begin, end = stretch.periods.start * run.width, stretch.periods.stop * run.width
            own = np.arange(max(first, begin), min(stop, end))
            periods, places = divmod(own - begin, run.width)
            levels, noises = stretch.level[periods], stretch.noise[periods]
            now = stretch.logs[periods + 1, places]
            logs, noise = self._forecast(own, now, levels, noises, span), noises[:, span]
            expected[own - first] = run.series.rates(logs)
            spread[own - first] = noise[:, run.series.flow_columns] * np.exp(logs) * run.series.unit
        return expected, spread

    def top(self, row: int) -> float:
        """The largest part that any one series has in a bin's Q."""
        return float(self._parts[row].max())

    def causes(self, row: int, limit: float, least: float, explained: Floats) -> list[Cause]:
        """The series whose own part of Q is `least` or more; `explained` is expected too."""
        run = self.run
        period, place = divmod(self._lead + row, run.width)
        wanted = list(compress(self.strongest, self._parts[row] >= _ROUNDING**2 * least))
        found, stretch = [], run.period(period)
        for term, values in run.terms(stretch, wanted).items():
            scaled = self._scaled(term, values, slice(period, period + 1))[0, place]
            parts = np.square(weight(term) * scaled.clip(0))
            passing = np.flatnonzero(parts >= _ROUNDING * least)
            best = passing[np.argsort(-parts[passing], kind="stable")[:_MAX_CAUSES]]
            found += [(float(parts[index] / limit), term, int(index)) for index in best]
        found = sorted(found, key=lambda each: -each[0])[:_MAX_CAUSES]
        rates = {}
        for each in sorted({term.span for _, term, _ in found}):
            expected, spread = self.expected(slice(row, row + 1), each)
            rates[each] = expected[0] + explained, spread[0]
        causes, short = [], cache(lambda: run.residuals(stretch)[SHORT])
        for score, term, index in found:
            level, columns = self._located(term, index, short, place)
            expected, spread = rates[term.span]
            span: Span = "long" if term.span == LONG else "short"
            causes.append(
                Cause(level, columns, term.rose, span, score, expected, spread, run.series.measure)
            )
        return causes

    def _located(
        self, term: Term, index: int, short: Callable[[], Residuals], place: int
    ) -> tuple[Level, Ints]:
        groups, filters = self.run.series.groups, self.run.series.filters
        if filters and term.level in filters.signatures.kinds:
            return filters.signatures.located(term.level, index)
        if term.level == "flow":
            return "flow", np.array([index])
        if term.level == "network":
            return "network", np.arange(len(self.run.series.flows))
        if term.level == "shift":
            return "shift", shift_ends(short(), place, groups.members(index))
        return "origin" if groups.is_origin(index) else "destination", groups.members(index)

    def _forecast(
        self, rows: Ints, now: Floats, levels: Floats, noises: Floats, span: int
    ) -> Floats:
        """The flows' logs. A short level far from the long one may be an incident's own.

        So the long one stands for a flow that is back at it, and for all if their total is far.
        """
        flows, short, long = self.run.series.flow_columns, levels[:, SHORT], levels[:, LONG]
        by_day = (self._common(rows, now, long, noises[:, LONG]) + long)[:, flows]
        if span == LONG:
            return by_day
        by_hour = (self._common(rows, now, short, noises[:, SHORT]) + short)[:, flows]
        is_far = np.abs(short - long) > np.minimum(tuning.GATE * noises[:, LONG], _FAR)
        is_back = is_far & (np.abs(now - long) < np.abs(now - short))
        ratio = np.exp(by_hour).sum(axis=1) / np.exp(by_day).sum(axis=1)
        all_far = np.abs(np.log(ratio)) > _FAR
        return np.where(is_back[:, flows] | all_far[:, None], by_day, by_hour)

    def _common(self, rows: Ints, now: Floats, level: Floats, noise: Floats) -> Floats:
        """The common move, but not where it has followed a change of the whole network.

        There the clock's forecast stands, with what the nodes' vote has lately added to it.
        """
        run, move = self.run, self.run.move
        common = run.common(rows)
        changed = np.abs(now[:, -1] - level[:, -1]) > tuning.SIGNIFICANT * noise[:, -1]
        if changed.any():
            own = rows[changed] - run.lead
            voted = level[changed, -1] - move.network_centre
            common[changed] = move.by_clock[own] @ move.loadings + voted[:, None]
        return common
