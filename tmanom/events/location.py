"""Where an event is, as data. Its prose is made from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tmanom.traffic.interfaces import Interface, in_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE

Scope = Literal[
    "network", "origin", "destination", "flow", "router", "move", "link", "series", "group"
]
_MAX_NAMED = 3


@dataclass(frozen=True)
class Location:
    scope: Scope
    origin: str | None = None  # None is any node. Also the name of a series or a group
    destination: str | None = None  # a router stands at both ends
    left: tuple[Location, ...] = ()  # of a move, the largest loss first
    went: tuple[Location, ...] = ()  # likewise, the largest gain
    links: tuple[Flow, ...] = ()  # of links, or of a router known by its links; the largest first
    also: tuple[Location, ...] = ()  # other places that changed with it

    @classmethod
    def between(cls, origin: str | None = None, destination: str | None = None) -> Location:
        """The traffic from `origin` to `destination`, where None is any node."""
        if origin is None:
            return cls("network" if destination is None else "destination", None, destination)
        return cls("origin" if destination is None else "flow", origin, destination)

    @classmethod
    def router(cls, node: str) -> Location:
        return cls("router", node, node)

    @classmethod
    def on(cls, links: Sequence[Flow]) -> Location:
        """Those links. The ends are those of the first."""
        return cls("link", *links[0], links=tuple(links))

    @classmethod
    def move(cls, left: tuple[Location, ...], went: tuple[Location, ...]) -> Location:
        return cls("move", left=left, went=went)

    @classmethod
    def of_all(cls, places: Sequence[Location]) -> Location:
        """Single places that changed together, the largest first."""
        return replace(places[0], also=tuple(places[1:]))

    @property
    def lead(self) -> Location:
        """Itself, without the places that changed with it."""
        return Location(self.scope, self.origin, self.destination, self.left, self.went, self.links)

    @property
    def parts(self) -> tuple[Location, ...]:
        """Each single place: the sides of a move, or itself and what changed with it."""
        return (*self.left, *self.went) or (self.lead, *self.also)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Those that it names; none for the network."""
        ends = [end for part in self.parts for end in (part.origin, part.destination)]
        if self.scope == "link":
            ends = [end for link in self.links for end in link]
        return tuple(dict.fromkeys(end for end in ends if end and end != OUTSIDE))

    def holds(self, flow: Flow) -> bool:
        """A group holds none, since only the rules know its members."""
        if self.scope == "move" or self.also:
            return any(part.holds(flow) for part in self.parts)
        if self.scope == "router":
            return self.origin in flow
        if self.scope in ("link", "group"):
            return flow in self.links
        return self.origin in (None, flow.origin) and self.destination in (None, flow.destination)

    def __str__(self) -> str:
        if self.also:
            return listed([str(part) for part in self.parts])
        match self.scope:
            case "move":
                return f"from {_side(self.left)} to {_side(self.went)}"
            case "link":
                return _links(self.links)
            case "network":
                return "all nodes"
            case "origin":
                return f"from {self.origin}"
            case "destination":
                return f"to {self.destination}"
            case "flow":
                return f"{self.origin}->{self.destination}"
        return str(self.origin)

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        record: dict[str, Any] = {
            "scope": self.scope,
            "origin": self.origin,
            "destination": self.destination,
            "left": [part.record() for part in self.left],
            "went": [part.record() for part in self.went],
        }
        if self.links:
            record["links"] = [list(link) for link in self.links]
        if self.also:
            record["also"] = [part.record() for part in self.also]
        return record


NETWORK = Location("network")


def listed(names: Sequence[str], word: str = "and") -> str:
    """Such as `A, B and C`, or `A, B, C and 4 more`."""
    if len(names) > _MAX_NAMED + 1:
        names = [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _links(links: tuple[Flow, ...]) -> str:
    """Such as `link A->B`, or `link A<->B` for both its directions."""
    present, names = set(links), dict[str, None]()
    for link in links:
        interface = Interface.of(link)
        if link.origin == link.destination or link[::-1] not in present:
            names[in_words(link)] = None
        elif interface:
            names[str(interface._replace(direction=None))] = None
        else:
            names["<->".join(sorted(link))] = None
    noun = "interface" if Interface.of(links[0]) else "link"
    return f"{noun}{'s' if len(names) > 1 else ''} {listed(list(names))}"


def _side(parts: tuple[Location, ...]) -> str:
    """Such as `A->B`, or `egress B and C`. The parts of a move share a scope."""
    word = {"origin": "ingress ", "destination": "egress "}.get(parts[0].scope, "")
    return word + listed([part.nodes[0] if word else str(part) for part in parts])
