"""A kind of traffic that explains a part of an event."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Match = dict[str, str | int]


@dataclass(frozen=True, kw_only=True)
class Contributor:
    """Records that match an earlier contributor of the event count for that one alone."""

    match: Match = field(hash=False)  # such as {"dst_addr": "203.0.113.7", "proto": "udp"}
    description: str  # the same for people, as in `UDP to 203.0.113.7`
    share: float  # of the change
    before: float  # its rate at the event's place, in the event's measure
    during: float
    filter: str  # in nfdump's syntax
    usual_bps: float  # what the filter matched before the event, in the whole network
    usual_share: float  # the same, as a share of the network's traffic
    pattern: str | None = None  # what it likely is, such as `NTP reflection`
    packet_bytes: float | None = None  # the mean size of its packets, if those are counted
    sources: int | None = None  # distinct addresses, if the records have them
    destinations: int | None = None


class Cause(NamedTuple):
    """What the flow records say of an event."""

    text: str  # for people
    contributors: tuple[Contributor, ...] = ()  # largest first

    @classmethod
    def unknown(cls, reason: str) -> "Cause":
        return cls(f"No cause is named: {reason}.")


def any_filter(contributors: Sequence[Contributor]) -> str:
    """The nfdump filter for the records of any of them."""
    filters = [contributor.filter for contributor in contributors]
    return " or ".join(f"({text})" for text in filters) if filters[1:] else "".join(filters)
