"""All that the engine carries from one bin to the next."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime

from tmanom.events.event import SILENT_KINDS
from tmanom.events.location import Location
from tmanom.events.parameters import EventParameters
from tmanom.events.track import Track
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure


@dataclass(frozen=True, kw_only=True)
class Spell:
    """The time for which one side of an event had its change."""

    place: Location
    lead: Flow  # the flow that changed most
    measure: Measure
    sign: int
    is_move: bool
    start: datetime
    end: datetime
    size: float
    has_gone: bool


@dataclass(eq=False)
class Memory:
    since: datetime | None = None  # the first bin that was judged
    tracks: list[Track] = field(default_factory=list)  # open, or accepted and still there
    spells: list[Spell] = field(default_factory=list)  # of the events that have gone
    new_nodes: dict[str, datetime] = field(default_factory=dict)  # that have been announced lately
    link_tracks: list[Track] = field(default_factory=list)  # of loads that no record explains
    closed_before_loads: list[Track] = field(default_factory=list)  # they may explain some
    loads_until: datetime | None = None  # how far the loads have been watched

    def spells_at(self, now: datetime, limits: EventParameters) -> list[Spell]:
        """Also those that go on."""
        self.spells = [spell for spell in self.spells if now - spell.end < limits.remembered]
        going_on = [spell for track in self.tracks for spell in spells_of(track, now, limits)]
        return self.spells + going_on


def spells_of(track: Track, now: datetime, limits: EventParameters) -> list[Spell]:
    """A rise that was accepted by its age, or long ago, is the normal and has none.

    A fall keeps its own, so that the return to the usual traffic is no news.
    """
    is_lately_accepted = track.by_person and now - track.end < limits.accepted_return
    is_abnormal = track.is_open or track.state == "recovered" or is_lately_accepted
    if track.kind in SILENT_KINDS or track.state == "merged":
        return []
    spells = [
        Spell(
            place=side.place,
            lead=side.flows[int(side.parts.argmax())],
            measure=side.measure,
            sign=side.sign,
            is_move=track.direction == "moved" and track.kind != "link-failure",
            start=track.start,
            end=track.last_seen or track.end,
            size=extent.size,
            has_gone=track.state == "recovered",
        )
        for side, extent in zip(track.sides, track.extents, strict=True)
        if is_abnormal or side.sign < 0
    ]
    if track.kind != "link-failure" or not spells:
        return spells
    # What the other links carried meanwhile is not their usual load.
    for sign in (1, -1):
        if links := [load.link for load in track.touched if sign * load.change > 0]:
            spells.append(replace(spells[0], place=Location.on(links), sign=sign, has_gone=False))
    return spells
