"""An event that is still open, and what it has gathered so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick
from tmanom.detector.model import Scored
from tmanom.events.event import MOST_CULPRITS, Culprit, Event, Trace, event_id
from tmanom.events.findings import Finding, common_factor
from tmanom.traffic.matrix import Flow, columns_of

_EXPLAINED = 0.95  # culprits are listed until they hold this share of the change
_MOST_SIZES = 4096
_YOUNG = pd.Timedelta(minutes=15)


@dataclass(eq=False)
class Episode:
    event: Event  # as it stands, described at its peak
    flows: tuple[Flow, ...]
    change: Floats  # the summed residual of the flows that its findings named, else 0
    before: Floats  # expected rates when it opened
    sums: Floats  # residual, expected and spread by flows, over the flagged bins
    flagged: int
    sizes: list[float]
    total: float
    stayed: list[float]  # how much of the change remained, in each bin since the last flagged one

    @classmethod
    def open(cls, scored: Scored, row: int, cause: Finding) -> Episode:
        model, start = scored.model, scored.traffic.time_of(row)
        event = _described(scored, row, [cause], event_id(start, str(cause.location)), start)
        before, width = np.array(scored.departures.expected[row], float), len(model.flows)
        return cls(
            event,
            model.flows,
            np.zeros(width),
            before,
            np.zeros((3, width)),
            0,
            [],
            model.total,
            [],
        )

    def follow(self, flows: tuple[Flow, ...]) -> None:
        """Keep up with a model whose flows have changed."""
        if flows != self.flows:
            columns = columns_of(flows, self.flows)
            self.change, self.before, self.sums = (
                pick(each, columns, 0) for each in (self.change, self.before, self.sums)
            )
            self.flows = flows

    def kinship(self, scored: Scored, row: int, finding: Finding) -> float:
        """From 0 to 1: how plainly a finding in this bin belongs to this event."""
        cells, columns = scored.departures, finding.columns
        change = np.nan_to_num(cells.observed[row, columns] - cells.expected[row, columns])
        sizes = np.abs(change, dtype=float)
        if not sizes.any():
            return 0.0
        shared = float(sizes[self.change[columns] != 0].sum() / sizes.sum())
        if shared > 0.5 or scored.traffic.time_of(row) - self.event.start > _YOUNG:
            return shared
        # What begins together at one node has one cause, such as traffic that is drawn away.
        own_nodes = {node for culprit in self.event.flows for node in culprit.flow}
        if own_nodes.isdisjoint(self.flows[columns[sizes.argmax()]]) and len(columns) < len(
            self.flows
        ):
            return shared
        so_far = self.sums[0, columns] / self.flagged if self.flagged else change
        together = so_far @ change > 0.4 * (sizes @ sizes) or finding.kind == "network-wide"
        return max(shared, 0.5 * together)

    def add(self, scored: Scored, row: int, causes: Sequence[Finding]) -> None:
        """Take in a flagged bin, with the findings that belong here, strongest first."""
        cells, traffic = scored.departures, scored.traffic
        residual = np.nan_to_num(cells.observed[row] - cells.expected[row])
        for cause in causes:
            self.change[cause.columns] += residual[cause.columns]
        self.sums += [residual, cells.expected[row], cells.spread[row]]
        self.flagged += 1
        place = (traffic.time_of(row) - self.event.start) // traffic.step
        if place < _MOST_SIZES:
            self.sizes += [0.0] * (place - len(self.sizes)) + [max(each.size for each in causes)]
        self.stayed = []
        if causes[0].score >= self.event.peak_score:
            self.event = _described(scored, row, causes, self.event.id, self.event.start)
        self.event = replace(self.event, end=traffic.time_of(row + 1))

    def watch(self, observed: Floats) -> None:
        """Note where the traffic stands in a bin that was not flagged for this event."""
        direction = np.where(np.isnan(observed), 0, self.change / self.flagged)
        if length := direction @ direction:
            self.stayed.append(float(np.nan_to_num(observed - self.before) @ direction / length))

    def result(self, *, ongoing: bool) -> Event:
        residual, expected, spread = (self.sums / self.flagged).astype(np.float32)
        trace = Trace(self.flows, residual, expected, spread, np.array(self.sizes), self.total)
        # A brief event's flows are often noisy ones, on which staying out proves little.
        long = self.event.end - self.event.start >= pd.Timedelta(hours=1)
        lasting = not ongoing and long and bool(self.stayed) and float(np.median(self.stayed)) > 0.5
        factor = self.event.factor or (self._mean_factor() if long else None)
        event = replace(self.event, ongoing=ongoing, lasting=lasting, factor=factor, trace=trace)
        if event.factor is not None and (lasting or event.factor > 3.5):
            return replace(event, kind="sampling-change")
        return event

    def _mean_factor(self) -> float | None:
        """Hours of an origin's traffic show a common factor that one noisy bin hides."""
        own = np.array([self.event.where == f"from {flow.origin}" for flow in self.flows])
        if not own.any() or self.event.kind == "silent-exporter":
            return None
        residual, expected, spread = self.sums[:, own] / self.flagged
        return common_factor(expected + residual, self.before[own], spread)


def _described(
    scored: Scored, row: int, causes: Sequence[Finding], name: str, start: pd.Timestamp
) -> Event:
    """The event as this bin shows it: scored by its strongest cause, named after its largest."""
    main = max(causes, key=lambda cause: cause.size)
    cells, time = scored.departures, scored.traffic.time_of(row)
    observed, expected = cells.observed[row], np.maximum(cells.expected[row], 0)
    change = np.nan_to_num(observed - cells.expected[row])
    columns = np.unique(np.concatenate([_culprits(cause, change) for cause in causes]))
    columns = columns[np.argsort(-np.abs(change[columns]), kind="stable")][:MOST_CULPRITS]
    culprits = tuple(
        Culprit(*scored.model.flows[column], float(observed[column]), float(expected[column]))
        for column in columns
    )
    measured = main.columns[~np.isnan(observed[main.columns])]
    if main.kind == "shift":
        measured = measured[1:]  # the flow that gained
    seen, usual = observed[measured], expected[measured]
    # An origin that reports nothing at all, while others still send to it, is a collector's fault.
    kind = "silent-exporter" if main.origin and not seen.any() else main.kind
    return Event(
        name, start, time + scored.traffic.step, kind, str(main.location), time, causes[0].score,
        main.size, float(seen.sum()), float(usual.sum()), culprits, location=main.location,
        direction="moved" if kind == "shift" else "up" if seen.sum() > usual.sum() else "down",
        factor=common_factor(seen, usual, cells.spread[row, measured]) if main.origin else None,
    )  # fmt: skip


def _culprits(finding: Finding, change: Floats) -> list[int]:
    own = change[finding.columns]
    sizes = np.abs(own) if finding.kind == "shift" else np.maximum(own * np.sign(own.sum()), 0)
    order = np.argsort(-sizes, kind="stable")
    count = 1 + int(np.searchsorted(np.cumsum(sizes[order]), _EXPLAINED * sizes.sum()))
    return [int(column) for column in finding.columns[order[:count]] if change[column]]
