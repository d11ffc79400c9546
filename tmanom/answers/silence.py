"""A dated mute, which the tick applies as a rule ahead of the operator's own."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.answers.store import Answer
from tmanom.events.event import SILENCE, Direction
from tmanom.events.location import Location
from tmanom.events.rules.places import Pattern, Places
from tmanom.events.rules.rule import Rule
from tmanom.events.rules.schedule import Schedule


class Silence(Answer, frozen=True, kw_only=True):
    start: datetime
    end: datetime
    places: tuple[tuple[str, ...], ...] = ()  # the ends of each pattern
    groups: tuple[str, ...] = ()  # of the rules' file
    kinds: tuple[str, ...] = ()
    directions: tuple[Direction, ...] = ()
    comment: str = ""
    author: str = ""

    @property
    def name(self) -> str:
        return f"{SILENCE}{self.id}: {self.comment}" if self.comment else SILENCE + self.id

    @property
    def subject(self) -> str:
        """What it matches, in words."""
        places = [*("->".join(ends) for ends in self.places), *self.groups]
        changes = " ".join(filter(None, map(", ".join, (self.kinds, self.directions))))
        return " at ".join(filter(None, [changes, ", ".join(places)]))

    def rule(self, groups: Mapping[str, tuple[Pattern, ...]]) -> Rule:
        members = {name: groups.get(name, ()) for name in self.groups}
        places = Places(tuple(map(Pattern, self.places)), members)
        window = pd.Timestamp(self.start), pd.Timestamp(self.end)
        return Rule(
            name=self.name,
            places=places if self.places or self.groups else None,
            kinds=self.kinds,
            directions=self.directions,
            schedule=Schedule(zone=ZoneInfo("UTC"), dates=(window,)),
            mute=True,
        )


def places_at(location: Location) -> Places:
    """The patterns that hold just that place, whatever characters its names have."""
    patterns, groups = [], dict[str, tuple[Pattern, ...]]()
    for part in location.parts:
        ends: list[tuple[str | None, ...]] = [(part.origin, part.destination)]
        if part.scope == "group":
            groups[str(part.origin)] = ()
            continue
        if part.links:
            ends = list(part.links)
        elif part.scope in ("router", "series"):
            ends = [(part.origin,)]
        patterns += [
            Pattern(tuple("*" if node is None else glob.escape(node) for node in nodes))
            for nodes in ends
        ]
    return Places(tuple(patterns), groups)
