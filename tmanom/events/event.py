"""An event: what happened, where, since when and how big."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

import pandas as pd

from tmanom.arrays import Floats
from tmanom.traffic.matrix import Flow
from tmanom.traffic.quantities import format_rate

TRAFFIC_KINDS = ("spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide")
FAULT_KINDS = ("silent-exporter", "sampling-change", "new-router", "retired-router")
MOST_CULPRITS = 20


class Culprit(NamedTuple):
    """A flow at the event's peak. What was not measured, or not expected, is None."""

    origin: str
    destination: str
    observed_bps: float | None
    expected_bps: float | None

    @property
    def flow(self) -> Flow:
        return Flow(self.origin, self.destination)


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
    where: str  # such as `A->B`, `to B` or `all nodes`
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

    @property
    def summary(self) -> str:
        """One sentence for people."""
        observed, expected = (
            format_rate(rate or 0) for rate in (self.observed_bps, self.expected_bps)
        )
        way = "rose" if (self.observed_bps or 0) > (self.expected_bps or 0) else "fell"
        text = {
            "shift": f"{format_rate(self.size_bps)} moved {self.where}",
            "network-wide": f"Traffic of all nodes {way} to {observed}, expected {expected}",
            "silent-exporter": f"No data {self.where}: a silent exporter, or a router down",
            "retired-router": f"No data from or to {self.where}: the router is gone",
            "new-router": f"{self.where} is new; its flows are scored once they have been learned",
        }.get(self.kind, f"Traffic {self.where} {way} to {observed}, expected {expected}")
        if self.factor is not None:
            cause = "a likely" if self.kind == "sampling-change" else "if it lasts, a likely"
            text += (
                f"; all its flows are {self.factor:.2g} times their usual: {cause} sampling change"
            )
        elif self.lasting and self.kind in TRAFFIC_KINDS:
            text += "; it has stayed there"
        return text + "."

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
        }


def event_id(start: pd.Timestamp, subject: str) -> str:
    return f"{start:%Y%m%dT%H%M%S}-{crc32(subject.encode(errors='replace')):08x}"
