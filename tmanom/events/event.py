"""An event: what happened, where, since when and how big."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.detector.cause import Level, Span
from tmanom.events.baseline import Baseline
from tmanom.events.contributor import Contributor
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow, columns_of
from tmanom.traffic.measures import Measure

TRAFFIC_KINDS = ("spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide")
LINK_KINDS = ("link-failure",)
SILENT_KINDS = (
    "silent-exporter",
    "retired-router",
    "silent-link",
    "silent-router",
    "missing-values",
)
FAULT_KINDS = (
    *SILENT_KINDS,
    "sampling-change",
    "new-router",
    "collector-fault",
    "unrecorded-traffic",
)
STALE_FEED = "stale-feed"
SILENCE = "silence #"  # begins the `rule` of an event that one holds
MAX_CULPRITS = 20

Severity = Literal["warning", "critical"]
Direction = Literal["up", "down", "moved"]
# What is measured: flows; links; or links, from which routes tell the flows that are named.
Basis = Literal["flows", "links", "routes"]
Outcome = Literal["recovered", "accepted", "merged"]  # merged: a wider event has taken it in
Verdict = Literal["acknowledged", "real", "expected", "false"]


class Marked(NamedTuple):
    """A person's verdict on this event, or on an earlier one like it."""

    event_id: str
    verdict: Verdict
    note: str
    author: str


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
    def change(self) -> float:
        """0 if that is not known."""
        return 0.0 if self.observed_bps is None else self.observed_bps - (self.expected_bps or 0)

    @property
    def utilisation(self) -> float | None:
        if self.observed_bps is None or not self.capacity_bps:
            return None
        return self.observed_bps / self.capacity_bps

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"utilisation": self.utilisation}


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


@dataclass(frozen=True, eq=False)
class Trace:
    """The whole network during an event, for classifiers. Rates are in the event's measure."""

    flows: tuple[Flow, ...]
    residual: Floats  # observed less expected, as a mean over the flagged bins
    expected: Floats
    spread: Floats  # each flow's noise; 0 under pca
    sizes: Floats  # the size of the change in each bin from start to end; 0 where not flagged
    total: float  # the network's usual traffic


class Repeat(NamedTuple):
    """A change that has come and gone before is no page, unless it is far larger or longer."""

    critical_size: float | None
    until: datetime


@dataclass(frozen=True, eq=False, kw_only=True)
class Side:
    """Flows that rose or fell together. An event is followed by the sum of each of its sides."""

    place: Location
    measure: Measure
    sign: int  # 1 for a rise, -1 for a fall
    flows: tuple[Flow, ...]
    before: dict[Measure, Floats]  # each flow's part of the baseline's level, in every measure
    parts: Floats  # each flow's share of the change, as it began
    baseline: Baseline
    is_whole: bool = False  # flows that appear at its place later are part of it too
    is_pooled: bool = False  # its flows failed together, and each of them must come back
    pause: int = 1  # bins without traffic that are usual there; the highest of so many counts
    threshold: float | None = None  # of a rule, which then decides whether the change is there
    critical_size: float | None = None  # the departure that is critical, if any is
    repeat: Repeat | None = None

    def expected(self, clock: Floats, measure: Measure) -> Floats:
        """Times by flows: each one's part of the baseline. Other measures follow the same day."""
        rates, level = self.baseline.at(clock)[..., None], self.baseline.level
        before = self.before.get(measure, np.zeros(len(self.flows)))
        if not level:
            return rates * self.parts if measure == self.measure else np.ones_like(rates) * before
        return rates / level * before


def expected_by_flow(
    sides: Sequence[Side], flows: Sequence[Flow], clock: Floats, measure: Measure
) -> Floats:
    """Times by `flows`: each one's part of its side's baseline. NaN for a flow in no side."""
    expected = np.full((len(clock), len(flows)), np.nan)
    for side in sides:
        columns = columns_of(side.flows, flows)
        expected[:, columns[columns >= 0]] = side.expected(clock, measure)[:, columns >= 0]
    return expected


@dataclass(frozen=True, kw_only=True)
class Event:
    id: str  # fixed when the event opens
    start: pd.Timestamp
    end: pd.Timestamp  # exclusive
    kind: str
    location: Location
    where: str  # such as `A->B`, `to B` or `all nodes`
    summary: str = ""  # for people
    direction: Direction | None = None  # None where no traffic was measured against a baseline
    basis: Basis = "flows"
    trigger: Trigger | None = None  # None for what Q did not find
    peak_score: float = 0.0

    # At the peak
    peak_time: pd.Timestamp
    size_bps: float = 0.0  # gained, lost or moved
    observed_bps: float | None = None
    expected_bps: float | None = None
    measure: Measure = "bits"  # where the change is plainest
    rates: Rates | None = None  # in that measure, unless it is bits
    flows: tuple[Culprit, ...] = ()  # largest change first
    links: tuple[LinkLoad, ...] = ()  # that it touched, where loads are measured
    alternatives: tuple[Location, ...] = ()  # other places that explain the loads about as well

    # From the flow records, if there are any
    contributors: tuple[Contributor, ...] = ()  # largest first
    cause: str | None = None  # those in words, or why there are none. The summary ends with it

    # Its life
    outcome: Outcome | None = None  # None while it is open
    ongoing: bool = False
    lasting: bool = False  # it closed with the change still there
    severity: Severity = "warning"  # the present one while it is open, and then the highest
    critical_start: pd.Timestamp | None = None
    critical_end: pd.Timestamp | None = None
    repeats: int = 0  # how often the same had come and gone before
    flaps: int = 0  # how often it went and came again while it was open
    resumed: float | None = None  # of a silent exporter: the share of its traffic that is back
    confirmed: bool | None = None  # whether link loads beside the flows show it too, if they tell

    # What classifiers, rules and people made of it
    label: str | None = None
    confidence: float | None = None
    rule: str | None = None
    muted: bool = False
    mark: Marked | None = None
    acknowledged: bool = False  # someone has answered it, and it has not escalated since
    url: str | None = None  # of its page

    # Not in the JSON form
    total: float = field(default=0.0, compare=False)  # the network's usual rate, in its measure
    is_outage: bool = field(default=False, compare=False)
    sides: tuple[Side, ...] = field(default=(), compare=False, repr=False)
    trace: Trace | None = field(default=None, compare=False, repr=False)

    @property
    def size(self) -> float:
        """What was gained, lost or moved at the peak, in the event's measure."""
        return self.rates.size if self.rates else self.size_bps

    @property
    def is_fault(self) -> bool:
        """Whether it tells of broken data, and not of traffic."""
        return self.kind in (*FAULT_KINDS, STALE_FEED)

    def with_cause(self, text: str | None, contributors: tuple[Contributor, ...] = ()) -> Event:
        """In place of any that it had."""
        own = self.summary.removesuffix(f" {self.cause}") if self.cause else self.summary
        summary = f"{own} {text}" if text else own
        return replace(self, summary=summary, cause=text, contributors=contributors)

    @property
    def is_silenced(self) -> bool:
        return self.rule is not None and self.rule.startswith(SILENCE)

    @property
    def answers(self) -> list[str]:
        """In words, the rule or silence and the mark that it has."""
        answers = []
        if self.rule is not None:
            answers.append(self.rule if self.is_silenced else f"rule {self.rule!r}")
        if mark := self.mark:
            text = f"marked {mark.verdict}"
            text += f" by {mark.author}" if mark.author else ""
            text += f" on {mark.event_id}" if mark.event_id != self.id else ""
            answers.append(f"{text}: {mark.note}" if mark.note else text)
        return answers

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
            "location": self.location.record(),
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
            "critical_start": self.critical_start and self.critical_start.isoformat(),
            "critical_end": self.critical_end and self.critical_end.isoformat(),
            "repeats": self.repeats,
            "flaps": self.flaps,
            "cause": self.cause,
            "contributors": [asdict(contributor) for contributor in self.contributors],
            "mark": self.mark and self.mark._asdict(),
            "acknowledged": self.acknowledged,
            "url": self.url,
        }


def event_id(start: datetime, subject: str) -> str:
    return f"{start:%Y%m%dT%H%M%S}-{crc32(subject.encode(errors='replace')):08x}"
