"""An event: what happened, where, since when and how big."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple
from zlib import crc32

import pandas as pd

from tmanom.arrays import Floats
from tmanom.detector.cause import Level, Span
from tmanom.events.location import Location
from tmanom.events.wording import summary_of
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

TRAFFIC_KINDS = ("spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide")
LINK_KINDS = ("link-failure",)
COLLECTOR_FAULT, UNRECORDED_TRAFFIC = "collector-fault", "unrecorded-traffic"
FAULT_KINDS = (
    "silent-exporter",
    "sampling-change",
    "new-router",
    "retired-router",
    "silent-link",
    "silent-router",
    COLLECTOR_FAULT,
    UNRECORDED_TRAFFIC,
)
MAX_CULPRITS = 20

Severity = Literal["warning", "critical"]
Direction = Literal["up", "down", "moved"]
# What is measured: flows; links; or links, from which routes tell the flows that are named.
Basis = Literal["flows", "links", "routes"]
Outcome = Literal["recovered", "accepted", "merged"]  # merged: a wider event has taken it in


class Culprit(NamedTuple):
    """A flow at the event's peak. What was not measured, or not expected, is None."""

    origin: str
    destination: str
    observed_bps: float | None
    expected_bps: float | None

    @property
    def flow(self) -> Flow:
        return Flow(self.origin, self.destination)


class LinkLoad(NamedTuple):
    """A link at the event's peak. What was not measured, expected or given is None."""

    source: str
    target: str
    observed_bps: float | None
    expected_bps: float | None
    capacity_bps: float | None = None

    @property
    def link(self) -> Flow:
        return Flow(self.source, self.target)

    @property
    def utilisation(self) -> float | None:
        if self.observed_bps is None or not self.capacity_bps:
            return None
        return self.observed_bps / self.capacity_bps

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"utilisation": self.utilisation}

    @classmethod
    def of(cls, record: dict[str, Any]) -> LinkLoad:
        return cls(*(record[name] for name in cls._fields))


class Rates(NamedTuple):
    """An event's peak in packets or flows a second."""

    size: float
    observed: float
    expected: float
    packet_bytes: float | None  # the mean size of a packet there, if packets are counted
    expected_packet_bytes: float | None


class Trigger(NamedTuple):
    """The series whose score first passed the limit."""

    level: Level
    span: Span
    place: Location

    def record(self) -> dict[str, Any]:
        return {"level": self.level, "span": self.span, "place": self.place.record()}

    @classmethod
    def of(cls, record: dict[str, Any]) -> Trigger:
        return cls(record["level"], record["span"], Location.of(record["place"]))


@dataclass(frozen=True, eq=False)
class Trace:
    """The whole network during an event, for classifiers and heat maps. Rates are in bit/s."""

    flows: tuple[Flow, ...]
    residual: Floats  # observed less expected, as a mean over the flagged bins
    expected: Floats
    spread: Floats  # each flow's noise; 0 under pca
    sizes: Floats  # the size of the change in each bin from start to end; 0 where not flagged
    total: float  # the network's usual traffic


@dataclass(frozen=True)
class Event:
    id: str  # fixed when the event opens
    start: pd.Timestamp
    end: pd.Timestamp  # exclusive
    kind: str
    where: str  # such as `A->B`, `to B` or `all nodes`: the location's prose
    peak_time: pd.Timestamp
    peak_score: float  # 0 for a fault that Q does not measure
    size_bps: float  # gained, lost or moved at the peak
    observed_bps: float | None  # of `where`, at the peak
    expected_bps: float | None
    flows: tuple[Culprit, ...]  # largest change first
    ongoing: bool = False  # the data ends before the event is known to
    lasting: bool = False  # the traffic stayed where it went, and is the new normal
    factor: float | None = None  # by which all of an origin's flows changed, if they did
    label: str | None = None  # from a classifier
    confidence: float | None = None
    trace: Trace | None = field(default=None, compare=False, repr=False)
    location: Location | None = None  # None in what release 1.0.0 wrote down
    severity: Severity = "warning"  # the worst so far
    direction: Direction | None = None  # None where no traffic was measured against a normal
    outcome: Outcome | None = None  # None while it is open
    trigger: Trigger | None = None  # None for a fault that Q does not measure
    rule: str | None = None  # the name of the operator's rule that touched it
    muted: bool = False
    measure: Measure = "bits"  # where the change is plainest
    rates: Rates | None = None  # in that measure, unless it is bits
    links: tuple[LinkLoad, ...] = ()  # that it touched, where loads are measured; largest first
    confirmed: bool | None = None  # whether link loads beside the flows show it too, if they tell
    basis: Basis = "flows"
    alternatives: tuple[Location, ...] = ()  # other places that explain the loads about as well
    resumed: float | None = None  # of a silent exporter: the share of its traffic that is back

    @property
    def size(self) -> float:
        """What was gained, lost or moved at the peak, in the event's measure."""
        return self.rates.size if self.rates else self.size_bps

    @property
    def summary(self) -> str:
        """One sentence for people."""
        return summary_of(self)

    def record(self) -> dict[str, Any]:
        """The event's JSON form."""
        return {
            "id": self.id,
            "start": self.start.isoformat(),
            "end": self.end.isoformat(),
            "kind": self.kind,
            "where": self.where,
            "summary": self.summary,
            "peak_time": self.peak_time.isoformat(),
            "peak_score": self.peak_score,
            "size_bps": self.size_bps,
            "observed_bps": self.observed_bps,
            "expected_bps": self.expected_bps,
            "ongoing": self.ongoing,
            "lasting": self.lasting,
            "label": self.label,
            "confidence": self.confidence,
            "flows": [culprit._asdict() for culprit in self.flows],
            "location": self.location and self.location.record(),
            "severity": self.severity,
            "direction": self.direction,
            "outcome": self.outcome,
            "trigger": self.trigger and self.trigger.record(),
            "rule": self.rule,
            "muted": self.muted,
            "measure": self.measure,
            "rates": self.rates and self.rates._asdict(),
            "links": [link.record() for link in self.links],
            "confirmed": self.confirmed,
            "basis": self.basis,
            "alternatives": [place.record() for place in self.alternatives],
            "resumed": self.resumed,
        }


def amended(event: Event, **changes: Any) -> Event:
    """As `dataclasses.replace`, at a tenth of its cost: an open event changes in every bin."""
    copy = object.__new__(type(event))
    vars(copy).update(vars(event), **changes)
    return copy


def fields_of(record: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Event` that a JSON form holds, of this release or an earlier one."""
    plain = {each.name: record[each.name] for each in fields(Event) if each.name in record}
    plain |= {name: pd.Timestamp(record[name]) for name in ("start", "end", "peak_time")}
    plain["flows"] = tuple(Culprit(**flow) for flow in record["flows"])
    plain["location"] = record.get("location") and Location.of(record["location"])
    plain["trigger"] = record.get("trigger") and Trigger.of(record["trigger"])
    plain["rates"] = record.get("rates") and Rates(**record["rates"])
    plain["links"] = tuple(map(LinkLoad.of, record.get("links", ())))
    plain["alternatives"] = tuple(map(Location.of, record.get("alternatives", ())))
    return plain


def event_id(start: pd.Timestamp, subject: str) -> str:
    return f"{start:%Y%m%dT%H%M%S}-{crc32(subject.encode(errors='replace')):08x}"
