"""A track's sides in a run of bins, each against its baseline."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, pick
from tmanom.events.bins import Bins
from tmanom.events.event import SILENT_KINDS, Side
from tmanom.events.track import Extent, Presence, Sighting, Track
from tmanom.traffic.measures import Measure

_ORDER: tuple[Presence, ...] = ("gone", "faint", "plain")
_LAST_BINS = 4  # whose mean stands for a side's rate during the change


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

    def expected(self, row: int, measure: Measure) -> Floats:
        return self._padded(self.side.expected(self._bins.stretch.clock[row], measure))


class SideReading:
    """Lists with a cell for each bin. A departure is NaN where the bin tells nothing."""

    def __init__(self, own: SideColumns, bins: Bins, taken: Bools, kind: str | None) -> None:
        """Flows that are `taken` by newer events count only if the rest have little of it."""
        side, limits, is_silent = own.side, bins.limits, kind in SILENT_KINDS
        baseline, cells = side.baseline, own.observed(slice(None), side.measure)
        is_free = ~taken[own.columns]
        self.is_covered = bool(own.parts[is_free].sum() < limits.named_share)
        counted = ~np.isnan(cells) & (is_free | self.is_covered)
        measured = counted @ own.parts / own.parts[is_free | self.is_covered].sum()
        whole = baseline.at(bins.stretch.clock)
        observed, expected = (
            cells.sum(axis=1, where=counted, dtype=float),
            whole * (counted @ own.shares),
        )
        departure = baseline.departure(observed, expected, side.sign)
        impact = np.zeros(len(cells))
        left = observed / np.where(expected > 0, expected, np.nan)

        if is_silent:
            missing = np.isnan(cells) @ own.parts
            is_missing = (missing > 0.5) | (missing * baseline.level > bins.negligible())
            departure = np.where(is_missing, math.inf, 0)
            left = np.ones(len(cells))
        elif side.threshold is not None:
            departure = np.where(side.sign * (observed - side.threshold) > 0, math.inf, 0)
        elif side.sign < 0:
            departure[whole <= limits.idle_share * baseline.week.max()] = np.nan
        if side.is_pooled and side.sign < 0 and not is_silent:
            is_dark = cells < (1 - limits.dark_loss) * np.outer(whole, own.shares)
            if kind == "link-failure":  # a link that carries anything to speak of is up
                departure = np.where(np.isnan(departure), np.nan, 0)
            departure = np.where(
                (is_dark & counted).any(axis=1), np.maximum(departure, baseline.level), departure
            )
        if not is_silent:
            departure[measured < 0.5] = np.nan
        if side.critical_size:
            size = observed - expected if side.sign > 0 else (1 - left) * baseline.level
            impact = np.nan_to_num(size / side.critical_size)
        if self.is_covered:  # it may stay critical, but the newer event is the one to page
            impact = impact.clip(max=limits.critical_hold)

        self.departure: list[float] = departure.tolist()
        self.change: list[float] = (side.sign * (observed - expected)).tolist()
        self.impact: list[float] = impact.tolist()
        self.observed: list[float] = observed.tolist()
        self.left: list[float] = left.tolist()


class Reading:
    def __init__(
        self, track: Track, sides: Sequence[SideColumns], bins: Bins, taken: Bools
    ) -> None:
        self.track, self._limits = track, bins.limits
        self.sides = [SideReading(own, bins, taken, track.kind) for own in sides]

    def sighting(self, row: int, *, is_flagged: bool) -> Sighting | None:
        """The change is there while any side has it. None if the bin cannot tell."""
        track, limits = self.track, self._limits
        strength, impact, is_deep, is_dark, is_blind = 0, 0.0, False, False, False
        for side, reading, (size, rate) in zip(track.sides, self.sides, track.extents, strict=True):
            departure, baseline = reading.departure[row], side.baseline
            if math.isnan(departure):
                is_blind = True
                continue
            rest = min(max(baseline.margin, limits.calm_rest * size), limits.bursty_rest * size)
            if departure > rest:
                rare = (
                    min(baseline.rare, limits.outage_loss * baseline.level)
                    if side.sign < 0
                    else baseline.rare
                )
                is_plain = is_flagged or departure >= max(limits.relapse_share * size, rare)
                strength = max(strength, 2 if is_plain else 1)
            elif side.sign < 0 and (track.is_sudden or 2 * size > baseline.level):
                # The baseline may sink to meet traffic that stays down, so that must have risen.
                lost = size / baseline.level * reading.observed[row] / (reading.left[row] or 1)
                strength = max(strength, reading.observed[row] < rate + limits.real_share * lost)
            impact = max(impact, reading.impact[row])
            if side.sign < 0:
                lost = 1 - reading.left[row]
                is_dark |= lost >= limits.dark_loss and reading.impact[row] >= 1
                is_usual = baseline.level < limits.much_worse * baseline.usual
                is_deep |= lost >= limits.deep_loss and is_usual and track.direction == "down"
        if is_blind and not strength:
            return None
        return Sighting(_ORDER[strength], impact, is_deep, is_dark)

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
            if 0 < departure < math.inf and not reading.is_covered:
                if departure >= self._limits.relapse_share * size:
                    rate += (reading.observed[row] - rate) / min(track.bins, _LAST_BINS)
                size += (min(departure, self._limits.much_worse * size) - size) / track.bins
                track.extents[index] = Extent(size, rate)
        track.share_left = 0.0 if math.isnan(left := self.sides[0].left[row]) else left
