"""Where an event is, as data. Its prose is made from that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from tmanom.traffic.matrix import Flow

Scope = Literal["network", "origin", "destination", "flow", "router", "move"]


@dataclass(frozen=True)
class Location:
    """The network, all traffic from or to a node, a flow, a router, or a move between those."""

    scope: Scope
    origin: str | None = None  # None is any node; a router stands at both ends
    destination: str | None = None
    left: tuple[Location, ...] = ()  # of a move, the largest loss first
    went: tuple[Location, ...] = ()  # likewise, the largest gain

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
        return tuple(dict.fromkeys(end for end in ends if end is not None))

    def holds(self, flow: Flow) -> bool:
        if self.scope == "move":
            return any(part.holds(flow) for part in self.parts)
        if self.scope == "router":
            return self.origin in flow
        return self.origin in (None, flow.origin) and self.destination in (None, flow.destination)

    def __str__(self) -> str:
        if self.scope == "move":
            return f"from {_side(self.left)} to {_side(self.went)}"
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
        }

    @classmethod
    def of(cls, record: dict[str, Any]) -> Location:
        left, went = (tuple(map(cls.of, record[side])) for side in ("left", "went"))
        return cls(record["scope"], record["origin"], record["destination"], left, went)


def _side(parts: tuple[Location, ...]) -> str:
    """Such as `A->B`, or `egress B and C`. The parts of a move share a scope."""
    word = {"origin": "ingress ", "destination": "egress "}.get(parts[0].scope, "")
    *first, last = (part.nodes[0] if word else str(part) for part in parts)
    return word + (f"{', '.join(first)} and {last}" if first else last)
