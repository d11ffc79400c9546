"""Broken data, as opposed to odd traffic: routers that fall silent, go away or appear."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, by_rows, has_unknown
from tmanom.detector import tuning
from tmanom.detector.model import Scored
from tmanom.events.event import MAX_CULPRITS, Culprit, Event, event_id
from tmanom.events.location import Location
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups

_SILENCE = pd.Timedelta(hours=tuning.SILENCE)
# A node that carries nothing for so long at the start is not there yet: its absence is the normal.
_OPENING = pd.Timedelta(hours=tuning.ACCEPT_AFTER)


@dataclass(eq=False)
class Silence:
    event: Event
    bins: int = 0  # in which others were heard
    announced: bool = False
    accepted: bool = False

    @property
    def is_open(self) -> bool:
        return self.announced and not self.accepted


@dataclass(eq=False)
class FaultWatch:
    """Plain data, so it can be stored between calls to `update`."""

    seen: list[str] | None = None  # nodes that have carried traffic
    silences: dict[str, Silence] = field(default_factory=dict)

    @classmethod
    def from_the_start(cls, traffic: TrafficMatrix) -> FaultWatch:
        """For a review, whose model also knows the nodes that are yet to appear."""
        opening = traffic.values[np.flatnonzero(traffic.present)[: traffic.bins_in(_OPENING)]]
        carrying = compress(traffic.flows, (opening > 0).sum(axis=0))
        return cls(sorted({node for flow in carrying for node in flow}))

    def open_events(self) -> list[Event]:
        return [
            replace(each.event, ongoing=True) for each in self.silences.values() if each.is_open
        ]

    def accept(self, event_id: str) -> Event | None:
        for each in self.silences.values():
            if each.is_open and each.event.id == event_id:
                each.accepted = True
                return replace(each.event, lasting=True, outcome="accepted")
        return None

    def update(self, scored: Scored) -> list[Event]:
        """Take in the next bins, and return the faults that ended in them."""
        traffic = scored.traffic
        nodes = sorted({*traffic.nodes, *scored.model.nodes, *self.silences})
        groups = NodeGroups(traffic.flows, nodes)
        measured = by_rows(partial(_measured, groups), traffic.values)
        sent, received = np.split(measured, 2, axis=1)
        closed = self._new_routers(scored, groups)
        born = {event.where: traffic.row_at(event.start) for event in closed}
        for index, node in enumerate(nodes):
            sent[: born.get(node, 0 if node in (self.seen or ()) else None), index] = 1  # not due
            if node in self.silences or (
                node in scored.model.nodes and not sent[traffic.present, index].all()
            ):
                closed += self._silences(scored, node, sent[:, index], received[:, index])
        return closed

    def _new_routers(self, scored: Scored, groups: NodeGroups) -> list[Event]:
        if self.seen is None:
            self.seen = list(scored.model.nodes)
        events, traffic, seen = [], scored.traffic, set(self.seen)
        for index, node in enumerate(groups.nodes):
            if node in seen:
                continue
            columns = np.union1d(groups.members(index), groups.members(len(groups.nodes) + index))
            if (carries := (traffic.values[:, columns] > 0).any(axis=1)).any():
                self.seen.append(node)
                row = int(carries.argmax())
                flows = [
                    Culprit(*flow, rate, None)
                    for flow, rate in zip(traffic.flows, traffic.values[row].tolist(), strict=True)
                    if node in flow and rate > 0
                ]
                events.append(_fault("new-router", Location.router(node), scored, row, flows))
        return events

    def _silences(self, scored: Scored, node: str, sent: Floats, received: Floats) -> list[Event]:
        traffic, closed = scored.traffic, []
        sends = any(flow.origin == node for flow in scored.model.flows)
        if not sends and node not in self.silences:  # such as `any`, where flows have one end
            return []
        for row in np.flatnonzero(traffic.present).tolist():
            silence = self.silences.get(node)
            if sent[row]:
                self.silences.pop(node, None)
                if silence and silence.is_open:
                    closed.append(replace(silence.event, outcome="recovered"))
            elif silence := silence or self._begin(scored, node, row, gone=not received[row]):
                silence.bins += 1
                silence.announced = silence.bins >= least_silence(traffic)
                silence.event = replace(silence.event, end=traffic.time_of(row + 1))
        return closed

    def _begin(self, scored: Scored, node: str, row: int, *, gone: bool) -> Silence | None:
        model = scored.model
        if node not in model.nodes:
            return None
        columns = model.groups.members(model.nodes.index(node))
        rates = scored.expected(slice(row, row + 1))[0][0, columns]
        if rates.sum() < tuning.NEGLIGIBLE * model.total:
            return None
        flows = [
            Culprit(*model.flows[int(column)], None, float(rate))
            for column, rate in zip(columns, rates, strict=True)
        ]
        receives = len(model.groups.members(len(model.nodes) + model.nodes.index(node))) > 1
        kind, where = (
            ("retired-router", Location.router(node))
            if gone and receives
            else ("silent-exporter", Location.between(node))
        )
        self.silences[node] = Silence(_fault(kind, where, scored, row, flows))
        return self.silences[node]


def _measured(groups: NodeGroups, rates: Floats) -> Floats:
    """Bins by node groups: how many flows were measured."""
    if has_unknown(rates):
        return groups.sum((~np.isnan(rates)).astype(np.float32))
    return np.tile(groups.sizes, (len(rates), 1))


def least_silence(traffic: TrafficMatrix) -> int:
    """In bins, and two at least: one missed poll is only a gap."""
    return max(2, traffic.bins_in(_SILENCE))


def _fault(kind: str, where: Location, scored: Scored, row: int, flows: list[Culprit]) -> Event:
    start, new = scored.traffic.time_of(row), kind == "new-router"
    flows.sort(key=lambda flow: -(flow.observed_bps or flow.expected_bps or 0))
    size = sum(flow.observed_bps or flow.expected_bps or 0 for flow in flows)
    return Event(
        event_id(start, f"{kind} {where}"), start, start + scored.traffic.step, kind, str(where),
        start, 0.0, size, size if new else None, None if new else size,
        tuple(flows[:MAX_CULPRITS]), location=where, outcome="accepted" if new else None,
    )  # fmt: skip
