"""A track's sides in a run of bins, each against its baseline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, pick
from tmanom.events.baseline import Baseline
from tmanom.events.bins import Bin, Bins
from tmanom.events.event import SILENT_KINDS, Side
from tmanom.events.parameters import MOST
from tmanom.events.track import Extent, Sighting, Track
from tmanom.events.usual import held
from tmanom.traffic.measures import Measure

_LEAST_SIZE = 1e-6  # of its level: stands in for a change without a size, as at a threshold
_LAST_BINS = 4  # whose mean stands for a side's rate during the change


class Others(NamedTuple):
    """What an event must know of the other open ones."""

    is_taken: Bools  # the columns of newer ones
    has_loss: bool = False  # one is an outage or a silence, which would pass for a quiet day


class SideColumns:
    """A side's flows among the traffic's columns. One that the traffic lacks is -1."""

    def __init__(self, side: Side, bins: Bins) -> None:
        self.side, self._bins = side, bins
        own = bins.columns.of(side.flows)
        later = own[:0]
        if side.is_whole:
            later = np.flatnonzero(bins.columns.at(side.place) & ~bins.columns.mask(own))
        self.columns: Ints = np.concatenate([own, later])
        self.parts = self._padded(side.parts)
        level = side.before[side.measure].sum()
        self.shares = self._padded(side.before[side.measure] / level if level else side.parts)

    def _padded(self, cells: Floats) -> Floats:
        return np.concatenate([cells, np.zeros(len(self.columns) - len(cells))])

    def observed(self, rows: slice | int, measure: Measure) -> Floats:
        return pick(self._bins.stretch.cells(measure)[rows], self.columns, np.nan)

    def held(self) -> Floats:
        """In the side's measure. A usual pause does not show, as the highest of its bins counts."""
        bins, side = self._bins, self.side
        if side.pause == 1:
            return self.observed(slice(None), side.measure)
        stretch = bins.history.between(
            bins.start - side.pause * bins.step, bins.stretch.traffic.end
        )
        cells = pick(stretch.cells(side.measure), self.columns, np.nan)
        highest = held(np.nan_to_num(cells), side.pause, -1)
        return np.where(np.isnan(cells), np.nan, np.fmax(highest, cells))[-len(bins) :]

    def expected(self, row: int, measure: Measure) -> Floats:
        return self._padded(self.side.expected(self._bins.stretch.clock[row], measure))


class SideReading:
    """Lists with a cell for each bin. A departure is NaN where the bin tells nothing."""

    def __init__(self, own: SideColumns, bins: Bins, others: Others, kind: str | None) -> None:
        side, limits = own.side, bins.limits
        cells, baseline = own.held(), side.baseline.at(bins.stretch.clock)
        # The flows of newer events count only if the rest have little of the change.
        is_free = ~others.is_taken[own.columns]
        self.is_covered = bool(own.parts[is_free].sum() < limits.covered_share)
        is_free |= self.is_covered
        counted = ~np.isnan(cells) & is_free
        observed = cells.sum(axis=1, where=counted, dtype=float)
        expected = baseline * (counted @ own.shares)
        share_left = observed / np.where(expected > 0, expected, np.nan)

        if kind in SILENT_KINDS:
            departure, share_left = _missing(own, cells, bins), np.ones(len(cells))
        else:
            quiet = 1.0 if others.has_loss else _quietness(side, observed, expected, bins)
            departure = _departure(side, observed, expected * quiet, baseline)
            if side.is_pooled and side.sign < 0:
                if kind == "link-failure":  # a link that carries anything to speak of is up
                    departure = np.where(np.isnan(departure), np.nan, 0)
                is_dark = cells < (1 - limits.dark_loss) * np.outer(baseline, own.shares)
                has_dark = (is_dark & counted).any(axis=1)
                departure[has_dark] = np.maximum(departure, side.baseline.level)[has_dark]
            departure[counted @ own.parts < MOST * own.parts[is_free].sum()] = np.nan

        size = observed - expected if side.sign > 0 else (1 - share_left) * side.baseline.level
        impact = np.nan_to_num(size / _critical_sizes(side, bins))
        if self.is_covered:  # it may stay critical, but the newer event is the one to page
            impact = impact.clip(max=limits.critical_hold)

        self.departure: list[float] = departure.tolist()
        self.change: list[float] = (side.sign * (observed - expected)).tolist()
        self.impact: list[float] = impact.tolist()
        self.observed: list[float] = observed.tolist()
        self.expected: list[float] = expected.tolist()
        self.left: list[float] = share_left.tolist()


def _missing(own: SideColumns, cells: Floats, bins: Bins) -> Floats:
    """Infinite where most of the side, or more than a negligible rate, has no value."""
    missing = np.isnan(cells) @ own.parts
    is_missing = (missing > MOST) | (missing * own.side.baseline.level > bins.negligible())
    return np.where(is_missing, math.inf, 0)


def _critical_sizes(side: Side, bins: Bins) -> Floats:
    sizes = np.full(len(bins), side.critical_size or math.inf)
    if side.repeat:
        sizes[: max(bins.stretch.row_at(side.repeat.until), 0)] = (
            side.repeat.critical_size or math.inf
        )
    return sizes


def _quietness(side: Side, observed: Floats, expected: Floats, bins: Bins) -> Floats | float:
    """The share of its baseline that a fall must get back to: less if all others carry less too."""
    baseline, usual = side.baseline, bins.usual_load(bins.stretch.clock)
    if side.sign > 0 or side.measure != "bits" or not baseline.level:
        return 1.0
    others = usual * min(baseline.level / (baseline.usual or baseline.level), 1) - expected
    is_told = others > expected  # where the place is most of the network, nothing else can tell
    share = np.divide(bins.load - observed, others, out=np.ones_like(others), where=is_told)
    return np.nan_to_num(share, nan=1).clip(bins.limits.quiet_day, 1)


def _departure(side: Side, observed: Floats, expected: Floats, baseline: Floats) -> Floats:
    if side.threshold is not None:
        return np.where(side.sign * (observed - side.threshold) > 0, math.inf, 0)
    departure = side.baseline.departure(observed, expected, side.sign)
    if side.sign < 0:  # a loss cannot be seen while its place is idle by habit
        departure[baseline <= side.baseline.idle] = np.nan
    return departure


def first_extent(side: Side, now: Bin) -> Extent:
    reading = SideReading(SideColumns(side, now.bins), now.bins, Others(now.columns.mask()), None)
    size = float(np.nan_to_num(reading.departure[now.row], posinf=0))
    least = _LEAST_SIZE * (side.baseline.level or 1)
    return Extent(max(size, least), reading.observed[now.row])


class Reading:
    def __init__(
        self, track: Track, sides: Sequence[SideColumns], bins: Bins, others: Others
    ) -> None:
        self.track, self.others, self._bins, self._limits = track, others, bins, bins.limits
        self.sides = [SideReading(own, bins, others, track.kind) for own in sides]

    def sighting(self, row: int, *, is_flagged: bool) -> Sighting | None:
        """The change is there while any side has it. None if the bin cannot tell."""
        track, limits = self.track, self._limits
        presences, impact = set(), 0.0
        is_deep = is_dark = is_out = False
        for side, reading, extent in zip(track.sides, self.sides, track.extents, strict=True):
            if math.isnan(reading.departure[row]):
                presences.add("unknown")
                continue
            presences.add(self._presence(side, reading, extent, row, is_flagged=is_flagged))
            impact = max(impact, reading.impact[row])
            # Under a newer event the impact is held below 1, but a dark place must not ease.
            severe = limits.critical_hold if track.is_critical else 1
            if side.sign < 0 and reading.impact[row] >= severe:
                # The end of a burst leaves no place dark.
                burst = side.baseline.level / (limits.most_growth * side.baseline.usual or math.inf)
                share_left = reading.left[row] * max(burst, 1)
                usually_left = 1 - extent.size / (side.baseline.level or math.inf)
                is_dark |= share_left <= 1 - limits.dark_loss
                is_out |= share_left <= max(limits.empty_share, usually_left / limits.out_factor)
            if side.sign < 0 and side.baseline.level < limits.much_worse * side.baseline.usual:
                is_deep |= extent.size >= limits.deep_loss * side.baseline.level
        if "unknown" in presences and not presences & {"plain", "faint"}:
            return None
        return Sighting(
            "plain" if "plain" in presences else "faint" if "faint" in presences else "gone",
            impact=impact,
            is_deep=is_deep and track.direction == "down",
            is_dark=is_dark,
            is_out=is_dark and is_out,
        )

    def _presence(
        self, side: Side, reading: SideReading, extent: Extent, row: int, *, is_flagged: bool
    ) -> str:
        limits, baseline, size = self._limits, side.baseline, extent.size
        rest = min(max(baseline.margin, limits.calm_rest * size), limits.bursty_rest * size)
        if reading.impact[row] >= 1 and side.sign > 0:
            return "plain"
        if side.sign > 0:  # a small part of a huge rise may still be a large one
            least = 0 if self.track.is_watched else limits.flood_share * self.track.total
            rest = min(rest, max(baseline.level, baseline.rare, least))
        if reading.departure[row] > rest:
            rare = baseline.rare
            if side.sign < 0:
                rare = min(rare, limits.outage_loss * baseline.level)
            is_plain = reading.departure[row] >= max(limits.relapse_share * size, rare)
            return "plain" if is_plain or is_flagged else "faint"
        is_step = self.track.is_sudden or size > MOST * baseline.level
        if side.sign > 0 or side.is_pooled or not is_step:
            return "gone"
        return "gone" if self._has_risen(baseline, reading, extent, row) else "faint"

    def _has_risen(
        self, baseline: Baseline, reading: SideReading, extent: Extent, row: int
    ) -> bool:
        """A baseline sinks at night and at weekends, and may so meet traffic that stays down."""
        now, limits = self._bins[row], self._limits
        loss, due = extent.size / (baseline.level or math.inf), reading.expected[row]
        days, rate = (now.start - self.track.start).days, extent.rate
        on_first_day, today = baseline.at(np.array([now.clock - days, now.clock]))
        as_it_began = due * on_first_day / (today or math.inf)
        if baseline.is_bursty(limits):  # its nights are too thin to show a return
            due = as_it_began = max(due, baseline.busy)
        if days:
            rate = max(rate, (1 - loss) * as_it_began)
        return bool(reading.observed[row] >= rate + limits.regained_share * loss * due)

    def share_left(self, row: int) -> float:
        """Of the first side's baseline."""
        left = self.sides[0].left[row]
        return 0.0 if math.isnan(left) else left

    def change(self, row: int) -> float:
        """The size by which the peak is chosen. A newer event's flows make none."""
        first = self.track.sides[0]
        return sum(
            reading.change[row]
            for side, reading in zip(self.track.sides, self.sides, strict=True)
            if (side.measure, side.sign) == (first.measure, first.sign)
            and not (reading.is_covered or math.isnan(reading.departure[row]))
        )

    def learn(self, row: int) -> None:
        """Take a bin that had the change into each side's mean size."""
        track = self.track
        track.bins += 1
        for index, reading in enumerate(self.sides):
            departure, (size, rate) = reading.departure[row], track.extents[index]
            if self._limits.bursty_rest * size < departure < math.inf and not reading.is_covered:
                if departure >= self._limits.relapse_share * size:
                    rate += (reading.observed[row] - rate) / min(track.bins, _LAST_BINS)
                size += (min(departure, self._limits.most_learned * size) - size) / track.bins
                track.extents[index] = Extent(size, rate)
        track.share_left = self.share_left(row)
