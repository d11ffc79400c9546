"""The nodes, flows, links and series that a rule speaks of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tmanom.errors import UsageError
from tmanom.events.event import Event
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow


@dataclass(frozen=True)
class Pattern:
    """A glob for a node or a series, which stands for all its traffic, or one for each end."""

    ends: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, name: str) -> Pattern:
        ends = tuple(end.strip() for end in text.split("->"))
        if len(ends) > 2 or not all(ends):
            raise UsageError(
                f'{name}: {text!r} is no node or flow. Write one such as "AMS", "AMS->LON" or '
                '"dc*->AMS".'
            )
        return cls(ends)

    @property
    def is_node(self) -> bool:
        return len(self.ends) == 1

    def __str__(self) -> str:
        return "->".join(self.ends)

    def names(self, node: str) -> bool:
        return self.is_node and _fits(node, self.ends[0])

    def holds(self, origin: str | None, destination: str | None) -> bool:
        """Whether it takes in all traffic between these, where None is any node."""
        ends = _fits(origin, self.ends[0]), _fits(destination, self.ends[-1])
        return any(ends) if self.is_node else all(ends)

    def holds_any(self, flows: Sequence[Flow]) -> bool:
        return any(self.holds(*flow) for flow in flows)


@dataclass(frozen=True)
class Places:
    named: tuple[Pattern, ...] = ()
    groups: Mapping[str, tuple[Pattern, ...]] = field(default_factory=dict)

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return (*self.named, *(pattern for group in self.groups.values() for pattern in group))

    def contain(self, event: Event) -> bool:
        """Whether the event, or one whole side of a move, lies within these places."""
        place = event.location
        if place.links:  # its flows are only some of those on them
            return self._hold(place)
        if not all(map(self._hold_side, event.alternatives)):
            return False
        if self._hold_side(place):
            return True
        # A node's event may be made of a few of its flows; that of many places never is.
        is_listed = place.scope != "network" and not place.also and bool(event.flows)
        return is_listed and all(self.hold_flow(culprit.flow) for culprit in event.flows)

    def touch(self, event: Event) -> bool:
        """Whether the event is at one of these nodes, lists such a flow, or is everywhere."""
        parts = event.location.parts
        if event.kind == "network-wide" or any(map(self._hold, parts)) or self.contain(event):
            return True
        if any(self.hold_flow(link) for part in parts for link in part.links):
            return True
        # Not by a node's flows: every node has one in the event of any other.
        flows = [*(culprit.flow for culprit in event.flows), *(load.link for load in event.links)]
        return any(pattern.holds_any(flows) for pattern in self.patterns if not pattern.is_node)

    def _hold_side(self, place: Location) -> bool:
        sides = (place.parts, place.left, place.went)
        return any(side and all(map(self._hold, side)) for side in sides)

    def hold_flow(self, flow: Flow) -> bool:
        return any(pattern.holds(*flow) for pattern in self.patterns)

    def _hold(self, part: Location) -> bool:
        if part.scope == "group":
            return part.origin in self.groups
        if part.links:  # where both directions of a link are down, either names it
            named = {link for link in part.links if self.hold_flow(link)}
            return all(link in named or link[::-1] in named for link in part.links)
        ways = [(part.origin, part.destination)]
        if part.scope == "router":
            ways = [(part.origin, None), (None, part.origin)]
        return all(any(pattern.holds(*way) for pattern in self.patterns) for way in ways)


def _fits(node: str | None, glob: str) -> bool:
    if node is None:
        return glob == "*"
    node, glob = node.casefold(), glob.casefold()
    return node == glob or fnmatchcase(node, glob)  # a name may itself hold brackets
