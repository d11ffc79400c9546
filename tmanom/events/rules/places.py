"""The nodes and flows that a rule speaks of."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tmanom.errors import UsageError
from tmanom.events.event import Event
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow


@dataclass(frozen=True)
class Pattern:
    """A glob for a node, which stands for its flows both ways, or one for each end of a flow."""

    ends: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, name: str) -> "Pattern":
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

    def holds(self, origin: str | None, destination: str | None) -> bool:
        """Whether it takes in all traffic between these, where None is any node."""
        ends = _fits(origin, self.ends[0]), _fits(destination, self.ends[-1])
        return any(ends) if self.is_node else all(ends)

    def holds_any(self, flows: Sequence[Flow]) -> bool:
        return any(self.holds(*flow) for flow in flows)


@dataclass(frozen=True)
class Places:
    patterns: tuple[Pattern, ...]

    def contain(self, event: Event) -> bool:
        """Whether the event, or one whole side of a move, lies within these places."""
        place = event.location
        if place is None:
            return False
        if place.links:  # its flows are only some of those on them
            return self._hold(place)
        if not all(self._hold_side(each) for each in event.alternatives):
            return False
        if self._hold_side(place):
            return True
        # A node's event may be made of a few of its flows; the network's never is.
        return place.scope != "network" and bool(event.flows) and all(self._culprits(event))

    def touch(self, event: Event) -> bool:
        """Whether the event is at one of these nodes, lists such a flow, or is everywhere."""
        parts = event.location.parts if event.location else ()
        if event.kind == "network-wide" or any(map(self._hold, parts)) or self.contain(event):
            return True
        # Not by a node's flows: every node has one in the event of any other.
        if any(self._hold_link(link) for part in parts for link in part.links):
            return True
        flows = [*(each.flow for each in event.flows), *(each.link for each in event.links)]
        return any(each.holds_any(flows) for each in self.patterns if not each.is_node)

    def _hold_side(self, place: Location) -> bool:
        sides = (place.parts, place.left, place.went)
        return any(side and all(map(self._hold, side)) for side in sides)

    def _hold_link(self, link: Flow) -> bool:
        return any(each.holds(*link) for each in self.patterns)

    def _hold(self, part: Location) -> bool:
        if part.links:  # where both directions of a link are down, either names it
            named = {link for link in part.links if self._hold_link(link)}
            return all(link in named or link[::-1] in named for link in part.links)
        node = part.origin
        ways = (
            [(node, None), (None, node)] if part.scope == "router" else [(node, part.destination)]
        )
        return all(any(each.holds(*way) for each in self.patterns) for way in ways)

    def _culprits(self, event: Event) -> list[bool]:
        return [any(each.holds(*culprit.flow) for each in self.patterns) for culprit in event.flows]


def _fits(node: str | None, glob: str) -> bool:
    if node is None:
        return glob == "*"
    node, glob = node.casefold(), glob.casefold()
    return node == glob or fnmatchcase(node, glob)  # a name may itself hold brackets
