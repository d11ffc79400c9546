"""Where an event is, as data. Its prose is made from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tmanom.traffic.interfaces import Interface, in_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE

Scope = Literal["network", "origin", "destination", "flow", "router", "move", "link"]

_MAX_NAMED = 3


@dataclass(frozen=True)
class Location:
    """The network, all traffic from or to a node, a flow, a router, a move, or some links."""

    scope: Scope
    origin: str | None = None  # None is any node; a router stands at both ends
    destination: str | None = None
    left: tuple[Location, ...] = ()  # of a move, the largest loss first
    went: tuple[Location, ...] = ()  # likewise, the largest gain
    links: tuple[Flow, ...] = ()  # of links, or of a router known by its links; the largest first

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

    @property
    def parts(self) -> tuple[Location, ...]:
        """Both sides of a move; of anything else, itself."""
        return (*self.left, *self.went) or (self,)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Those that it names; none for the network."""
        ends = (end for part in self.parts for end in (part.origin, part.destination))
        if self.scope == "link":
            ends = (end for link in self.links for end in link if end != OUTSIDE)
        return tuple(dict.fromkeys(end for end in ends if end is not None))

    def holds(self, flow: Flow) -> bool:
        if self.scope == "move":
            return any(part.holds(flow) for part in self.parts)
        if self.scope == "router":
            return self.origin in flow
        if self.scope == "link":
            return flow in self.links
        return self.origin in (None, flow.origin) and self.destination in (None, flow.destination)

    def __str__(self) -> str:
        if self.scope == "move":
            return f"from {_side(self.left)} to {_side(self.went)}"
        if self.scope == "link":
            return _links(self.links)
        return {
            "network": "all nodes",
            "origin": f"from {self.origin}",
            "destination": f"to {self.destination}",
            "flow": str(Flow(str(self.origin), str(self.destination))),
            "router": str(self.origin),
        }[self.scope]

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "scope": self.scope,
            "origin": self.origin,
            "destination": self.destination,
            "left": [part.record() for part in self.left],
            "went": [part.record() for part in self.went],
        } | ({"links": [list(link) for link in self.links]} if self.links else {})

    @classmethod
    def of(cls, record: dict[str, Any]) -> Location:
        left, went = (tuple(map(cls.of, record[side])) for side in ("left", "went"))
        links = tuple(Flow(*link) for link in record.get("links", ()))
        return cls(record["scope"], record["origin"], record["destination"], left, went, links)


def listed(names: Sequence[str], word: str = "and") -> str:
    """Such as `A, B and C`, or `A, B, C and 4 more`."""
    if len(names) > _MAX_NAMED + 1:
        names = [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _links(links: tuple[Flow, ...]) -> str:
    """Such as `link A->B`, or `link A<->B` for both its directions."""
    interface = Interface.of(links[0])
    noun = "interface" if interface else "link"
    if len(links) == 2 and links[0] == links[1][::-1]:
        both = interface._replace(direction=None) if interface else "<->".join(sorted(links[0]))
        return f"{noun} {both}"
    return f"{noun}{'s' * (len(links) > 1)} {listed([in_words(link) for link in links])}"


def _side(parts: tuple[Location, ...]) -> str:
    """Such as `A->B`, or `egress B and C`. The parts of a move share a scope."""
    word = {"origin": "ingress ", "destination": "egress "}.get(parts[0].scope, "")
    *first, last = (part.nodes[0] if word else str(part) for part in parts)
    return word + (f"{', '.join(first)} and {last}" if first else last)
