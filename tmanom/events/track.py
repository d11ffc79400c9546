"""The life of an event. Every kind has this one, and nothing else closes an event.

active <--> returning --> recovered
   |
   +--> accepted          (by a person, or by age while it is not critical)
   +--> merged            (into a wider event)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, cast

from tmanom.arrays import Floats
from tmanom.events.change import Inference
from tmanom.events.event import (
    SILENT_KINDS,
    STALE_FEED,
    Basis,
    Culprit,
    Direction,
    LinkLoad,
    Outcome,
    Rates,
    Side,
    Trigger,
)
from tmanom.events.location import Location
from tmanom.events.parameters import EventParameters
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

State = Literal["active", "returning", "recovered", "accepted", "merged"]
Presence = Literal["plain", "faint", "gone"]  # faint: beyond the usual, but it may be noise
_NO_TIME = timedelta(0)


class Sighting(NamedTuple):
    """What one bin shows of a change."""

    presence: Presence
    impact: float = 0.0  # its size, over the size that is critical
    is_deep: bool = False  # most of a place's usual traffic is gone
    is_dark: bool = False  # nearly all of it
    is_out: bool = False  # it is empty, or dark and far lower than the event has been


class Extent(NamedTuple):
    """Of one side's change."""

    size: float  # its mean departure so far
    rate: float  # its traffic in the last bins that plainly had the change


@dataclass(frozen=True, kw_only=True)
class Peak:
    """The figures of the bin in which the change was largest."""

    time: datetime
    size_bps: float = 0.0
    observed_bps: float | None = None
    expected_bps: float | None = None
    measure: Measure = "bits"
    rates: Rates | None = None
    flows: tuple[Culprit, ...] = ()
    links: tuple[LinkLoad, ...] = ()
    factor: float | None = None  # by which all of an origin's flows changed, if they did
    change: float = 0.0  # in its measure, which a later bin must pass


@dataclass(eq=False)
class Residuals:
    """The whole network in the flagged bins, from which a `Trace` is made."""

    flows: tuple[Flow, ...]
    sums: Floats  # the residual, the expected rate and the noise, by flows
    bins: int = 0
    sizes: list[float] = field(default_factory=list)


class LinkVerdict(NamedTuple):
    """Of link loads beside the flows."""

    confirmed: bool
    links: tuple[LinkLoad, ...]
    size_bps: float  # of the event, as it was judged


@dataclass(eq=False, kw_only=True)
class Track:
    """It holds names and rates alone, so it outlives any model and any order of the columns."""

    id: str
    start: datetime
    end: datetime  # of the last bin that had the change

    # What it is. A wider account of the same cause may replace these.
    location: Location
    direction: Direction | None
    peak: Peak
    kind: str | None = None  # None if it follows from the place and the direction
    basis: Basis = "flows"
    sides: tuple[Side, ...] = ()
    extents: list[Extent] = field(default_factory=list)  # of each side
    bins: int = 0  # that had the change, since the sides were set
    is_sudden: bool = True
    is_watched: bool = False
    touched: tuple[LinkLoad, ...] = ()
    inference: Inference | None = None
    alternatives: tuple[Location, ...] = ()
    carried: tuple[Culprit, ...] = ()
    total: float = 0.0  # the network's usual rate, in the first side's measure
    repeats: int = 0

    # What the detector and the links said of it
    trigger: Trigger | None = None
    peak_score: float = 0.0
    residuals: Residuals | None = None
    verdict: LinkVerdict | None = None
    share_left: float = 0.0  # of the first side's baseline, in the last bin that had the change

    # Its life
    state: State = "active"
    gone_for: timedelta = _NO_TIME  # of the measured time since `end`
    faint_for: timedelta = _NO_TIME  # the rest of that
    flaps: int = 0
    severe_for: timedelta = _NO_TIME
    severe_until: datetime | None = None
    critical_start: datetime | None = None
    critical_end: datetime | None = None
    paged_at: datetime | None = None  # None while it is a warning
    eased_impact: float = 0.0  # the highest while it was critical
    was_outage: bool = False
    by_person: bool = False  # it was accepted so
    last_seen: datetime | None = None  # of an accepted change

    @property
    def is_open(self) -> bool:
        return self.state in ("active", "returning")

    @property
    def is_outage(self) -> bool:
        """Whether a node, a link or the network has been dark."""
        return self.was_outage or self.kind == "link-failure"

    @property
    def is_critical(self) -> bool:
        return self.paged_at is not None

    @property
    def outcome(self) -> Outcome | None:
        return None if self.is_open else cast(Outcome, self.state)

    @property
    def _never_ages(self) -> bool:
        """Missing data and a passed threshold do not become the normal."""
        return self.kind in SILENT_KINDS or any(side.threshold is not None for side in self.sides)

    def is_out(self, limits: EventParameters) -> bool:
        return self.direction == "down" and self.share_left <= 1 - limits.outage_loss

    def follow(
        self, seen: Sighting, end: datetime, step: timedelta, limits: EventParameters
    ) -> None:
        """Take in the bin that ends then. Leave out those that tell nothing."""
        if self.state == "accepted":
            self.last_seen = self.last_seen if seen.presence == "gone" else end
            return
        is_there = seen.presence == "plain" or (seen.presence == "faint" and self.state == "active")
        self._rate(seen, end, step, limits, is_there=is_there)
        if is_there:
            has_been_gone = self.gone_for >= limits.missed_poll
            self.flaps += has_been_gone and seen.presence == "plain"
            self._go_on(end)
            return
        self.state = "returning"
        if seen.presence == "gone":
            self.gone_for += step
        else:
            self.faint_for += step
        if self.gone_for + self.faint_for < self.stay(limits, step):
            return
        if self.gone_for < limits.back_share * (self.gone_for + self.faint_for):
            self._go_on(end)
        elif seen.presence == "gone":
            self._close("recovered")

    def _go_on(self, end: datetime) -> None:
        self.state, self.end = "active", end
        self.gone_for = self.faint_for = _NO_TIME

    def stay(self, limits: EventParameters, step: timedelta) -> timedelta:
        """For how long the change must be gone. Data that arrives again is simply there."""
        if self.kind == STALE_FEED:
            return _NO_TIME
        if self.kind in SILENT_KINDS:
            return limits.missed_poll
        longer = min(limits.stay_share * (self.end - self.start), limits.most_stay)
        is_bursty = any(side.sign < 0 and side.baseline.is_bursty(limits) for side in self.sides)
        least = limits.bursty_stay if is_bursty else limits.least_stay
        return max(longer, least, 2 * step)

    def _rate(
        self,
        seen: Sighting,
        end: datetime,
        step: timedelta,
        limits: EventParameters,
        *,
        is_there: bool,
    ) -> None:
        """Become critical, or cease to be."""
        if seen.impact >= (limits.critical_hold if self.is_critical else 1):
            self._count_severe(end, step, limits)
            self.was_outage |= seen.is_dark
        elif self.severe_until and end - self.severe_until >= self.stay(limits, step):
            if self.paged_at and is_there:
                self._ease(self.severe_until)
            return
        if self.paged_at is not None:
            self.eased_impact = max(self.eased_impact, seen.impact)
            is_late = self.paged_at - self.start > limits.ease_after / 2  # then it has its own day
            age = end - (self.paged_at if is_late else self.start)
            has_moved = self.direction == "moved" and self.kind != "link-failure"
            is_dark = seen.is_out if has_moved else seen.is_dark
            if age >= limits.ease_after and is_there and not is_dark:
                self._ease(end)
            return
        # One bin may be a glitch of the data, unless it is as long as two usual ones.
        least = max(limits.page_after, min(2 * step, 2 * limits.page_after))
        if seen.impact < 1 or self.severe_for < least or not is_there:
            return
        if self.critical_start is None or seen.is_out:
            self.page(end)
        elif end - self.start < limits.ease_after:
            self.page(self.critical_start)
        elif seen.impact > limits.much_worse * self.eased_impact:
            self.page(end)

    def _count_severe(self, end: datetime, step: timedelta, limits: EventParameters) -> None:
        if self.severe_until and end - step - self.severe_until > limits.severe_gap:
            self.severe_for = _NO_TIME
        # What took some bins to be sure of has been severe since it began.
        self.severe_for += end - self.start if self.end == self.start else step
        self.severe_until = end

    def _ease(self, time: datetime) -> None:
        self.paged_at, self.critical_end, self.severe_for = None, time, _NO_TIME

    def page(self, time: datetime) -> None:
        self.paged_at, self.critical_end = time, None
        self.critical_start = self.critical_start or time

    def tell_as(self, accounts: Sequence[Track], location: Location) -> None:
        """Take the sides of those fuller `accounts`, the largest first. It may be one of them."""
        lead = accounts[0]
        self.extents = [extent for track in accounts for extent in track.extents]
        self.sides = tuple(side for track in accounts for side in track.sides)
        self.touched = tuple(load for track in accounts for load in track.touched)
        self.location, self.bins = location, max(track.bins for track in accounts)
        self.direction, self.kind, self.basis = lead.direction, lead.kind, lead.basis
        self.inference, self.carried, self.repeats = lead.inference, lead.carried, lead.repeats
        self.is_sudden, self.total = lead.is_sudden, lead.total
        self.alternatives = lead.alternatives

    def take_in(self, other: Track) -> None:
        """Go on for `other` too, which closes."""
        self.is_watched |= other.is_watched
        self.trigger = self.trigger or other.trigger
        self.peak_score = max(self.peak_score, other.peak_score)
        if self.end == self.start:  # nobody has heard of it yet
            self.start = self.end = min(self.start, other.start)
        other._close("merged")

    def is_too_old(self, seen: Sighting, limits: EventParameters) -> bool:
        """Whether a warning has lasted until it is the normal. Broken data never is."""
        if self.state != "active" or self.is_critical or self._never_ages:
            return False
        if self.critical_end is not None:
            return self.end - self.start >= limits.ease_after + limits.accept_grave_after
        is_grave = seen.is_deep or self.is_watched
        longest = limits.accept_grave_after if is_grave else limits.accept_after
        return self.end - self.start >= longest

    def has_gone(self, now: datetime, step: timedelta, limits: EventParameters) -> bool:
        """An accepted event is followed on until then, so that it is not told again."""
        if self.state != "accepted":
            return not self.is_open
        return now - (self.last_seen or self.end) >= self.stay(limits, step)

    def is_normal_now(self, now: datetime, limits: EventParameters) -> bool:
        """Whether an accepted change needs no more following, as no finder would tell of it."""
        if self.state != "accepted":
            return False
        if self.is_out(limits) or self._never_ages:
            return now - self.end >= limits.remembered
        return now - self.end >= limits.accepted_return or not (
            self.by_person or self.direction == "moved"
        )

    def accept(self, *, by_person: bool) -> None:
        self.by_person, self.last_seen = by_person, self.end
        self._close("accepted")

    def _close(self, state: State) -> None:
        self.state = state
        if self.paged_at is not None:
            self.critical_end = max(min(self.severe_until or self.end, self.end), self.paged_at)
            self.paged_at = None
