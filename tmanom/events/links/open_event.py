"""An open event on links. It lives as any other, and is measured by its pattern."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, or_zero, pick
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin, Bins
from tmanom.events.event import Event, Trigger, event_id
from tmanom.events.links.description import described
from tmanom.events.links.pattern import Pattern
from tmanom.events.location import Location
from tmanom.events.normal import Reading, Side
from tmanom.events.open_event import Bounds, OpenEvent
from tmanom.events.trace import TraceSums
from tmanom.traffic.matrix import columns_of


@dataclass(eq=False)
class LinkSide(Side):
    """All links, since those that the change misses tell of the noise on the others."""

    pattern: Pattern
    vital: Bools  # the links whose loss is an outage. `day` is theirs

    @classmethod
    def measured(cls, now: Bin, pattern: Pattern, normal: Floats, noise: Floats) -> LinkSide:
        links, day, major = now.model.flows, now.model.usual_day, np.abs(pattern.loads)
        sign = -1 if pattern.direction == "down" or pattern.is_failure else 1
        vital = pattern.weights != 0
        if not pattern.is_failure:  # the link that has lost the largest share
            is_steady = day.min(axis=0) > now.bins.negligible
            is_steady &= normal < tuning.MUCH_WORSE * now.on(day)
            is_steady &= (major > tuning.MINOR * major.max()) & (
                tuning.SIGNIFICANT * noise < normal
            )
            lost = -pattern.loads * is_steady / (normal + now.bins.negligible)
            vital = (lost > 0) & (lost == lost.max())
        shape = now.bins.usual_total + now.bins.negligible
        load = now.load(np.flatnonzero(pattern.touched), normal) or 1.0
        return cls(
            sign, links, *now.bins.columns(links), normal, noise, day[:, vital].sum(axis=1), shape,
            load, float(now.on(shape)) * load, or_zero(now.observed - normal),
            sign < 0 and bool(vital.any()), pattern, vital,
        )  # fmt: skip

    def find(self, bins: Bins) -> None:
        """Keep the arrays in the order of the model's links. A new one has no normal."""
        if self.flows != bins.model.flows:
            old, pattern = columns_of(bins.model.flows, self.flows), self.pattern
            self.flows, self.before = bins.model.flows, pick(self.before, old, np.nan)
            self.noise, self.level, loads, weights = (
                pick(each, old, 0)
                for each in (self.noise, self.level, pattern.loads, pattern.weights)
            )
            self.vital, touched = (each[old] & (old >= 0) for each in (self.vital, pattern.touched))
            self.pattern = replace(pattern, loads=loads, weights=weights, touched=touched)
        super().find(bins)

    def normal(self, now: Bin) -> Floats:
        return self.before * self.growth(now)

    def apart(self) -> Ints:
        return np.flatnonzero(self.pattern.touched)

    def read(self, now: Bin, taken: Bools | None = None) -> Reading | None:
        observed, normal, growth = now.observed, self.normal(now), self.growth(now)
        change = observed - normal
        known = ~np.isnan(change)
        size = None if taken is None else self.pattern.size(change, self.noise, known & ~taken[:-1])
        size = self.pattern.size(change, self.noise, known) if size is None else size
        lost, vital = 0.0, self.vital & known
        if self.is_steady and vital.any():
            due = normal[vital] * min(1, self.usual(now) / (normal[self.vital].sum() or 1))
            lost = float(1 - (observed[vital] / due).min()) if due.all() else 0.0
        if (
            self.pattern.is_failure and vital.any()
        ):  # a link that carries anything to speak of is up
            size, lost = -float(change[vital].sum()), float(lost > 1 - tuning.MINOR)
        elif size is None:
            return None
        elif lost > 0:  # no more than this event accounts for
            lost = min(lost, float(-size * self.pattern.loads[vital].sum() / normal[vital].sum()))
        return Reading(observed, normal, 0.0, growth, size, self.pattern.noise * growth, lost)

    def learn(self, reading: Reading) -> None:
        seen = (reading.observed - reading.normal) / reading.growth
        self.level = np.where(np.isnan(seen), self.level, (self.level + seen) / 2)


@dataclass(eq=False)
class LinkEvent(OpenEvent):
    attributed_at: float = 0.0  # its size when its pattern was chosen

    @classmethod
    def begin(cls, now: Bin, cause: Cause, side: LinkSide, *, is_slow: bool) -> LinkEvent:
        location, links = side.pattern.location, now.model.flows
        place = Location.on([links[each] for each in cause.columns])
        trigger = Trigger(
            cause.level, cause.span, Location.between() if cause.level == "network" else place
        )
        event = Event(
            event_id(now.start, str(location)), now.start, now.end, "", str(location), now.start,
            0.0, 0.0, None, None, (), trigger=trigger,
        )  # fmt: skip
        return cls(event, location, [side], TraceSums.empty(now), now.start, now.end, is_slow)

    @property
    def side(self) -> LinkSide:
        (side,) = self.sides
        assert isinstance(side, LinkSide)
        return side

    @property
    def pattern(self) -> Pattern:
        return self.side.pattern

    @property
    def columns(self) -> Ints:
        return np.flatnonzero(self.pattern.touched)

    def restate(self, side: LinkSide) -> None:
        """Go on with a better account of the same change."""
        self.sides, self.location = [side], side.pattern.location
        self.sizes, self.peak_size = [], 0.0

    def bounds(self, now: Bin) -> list[Bounds]:
        """On each link that it touches, the loads from its normal to its level."""
        side, way = self.side, np.sign(self.pattern.loads)
        home = normal = np.where(self.pattern.touched, side.normal(now), np.nan)
        away = normal + way * np.maximum(way * side.level, 0) * side.growth(now)
        if self.was_outage:  # the detector has learned from it what noise these links have
            home = normal - way * tuning.SIGNIFICANT * side.noise * side.growth(now)
        away = away.clip(0) if self.is_followed else away * np.nan
        return [Bounds(side, np.where(way > 0, home, away), np.where(way > 0, away, home))]

    def _is_there(self, size: float, readings: list[Reading], *, is_flagged: bool) -> bool:
        if self.pattern.is_failure and self.sizes:
            return False  # or it would be an outage
        is_flagged &= size > tuning.DARK * self.attributed_at  # or the flag is another's echo
        return super()._is_there(size, readings, is_flagged=is_flagged)

    def _described(self, event: Event, now: Bin, readings: list[Reading]) -> Event:
        return described(event, self.pattern, now, readings[0].normal, max(readings[0].change, 0))

    def _check_sampling(self) -> None:
        """Counters are not sampled."""
