"""Events and the traffic around them, read back from the state without changing it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from tmanom.detector.options import DetectOptions
from tmanom.detector.packing import unpack
from tmanom.detector.settings import Settings
from tmanom.events.event import Event
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.clock import wall_clock
from tmanom.monitor.feed.link_loads import on_grid, stored_loads
from tmanom.monitor.gauges import totals
from tmanom.monitor.inputs import Inputs
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State
from tmanom.monitor.status import Status
from tmanom.study.explanation.job import Explanation, explain_event
from tmanom.study.explanation.lookup import find_event
from tmanom.study.explanation.series import PAST, span_around
from tmanom.study.review import Review, growth
from tmanom.traffic.matrix import Network, TrafficMatrix
from tmanom.traffic.quantities import DAY
from tmanom.traffic.routing import Routing

_HINT = "`tmanom monitor --events` lists them."


@contextmanager
def recalling(folder: Path, now: pd.Timestamp | None = None) -> Iterator[Recall]:
    """Leave the block before printing: a pager would hold up the ticks."""
    with open_store(folder, write=False) as store:
        yield Recall(State(store, now or wall_clock(), ()))


class Recall:
    def __init__(self, state: State) -> None:
        self.state, stored = state, state.store.fact("settings")
        names = stored.keys() & {field.name for field in fields(DetectOptions)}
        options = DetectOptions(**{name: stored[name] for name in names})
        self.settings = Settings.parse(options, stored.get("timezone"))
        links, series = bool(stored.get("links")), bool(stored.get("series"))
        self._reading = ReadOptions(links=links, series=series)
        self.network: Network = self._reading.network

    @cached_property
    def status(self) -> Status:
        return Status.load(self.state.store, self.state.now)

    def events(self, since: pd.Timestamp | None = None) -> list[Event]:
        """Those that are open or lasted beyond `since`, with their marks and their links."""
        journal = self.state.journal
        return list(map(self.status.shown, journal.since(since) if since else journal.events()))

    def find(self, text: str) -> Event:
        return find_event(text, self.events(), self.settings.zone, _HINT)

    def review(self, since: pd.Timestamp | None) -> Review:
        step = self.state.checkpoint.step
        return Review(events=self.events(since), bins=totals(self.state, since), step=step)

    def traffic(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        """With the link loads beside it, and no later than the last scored bin."""
        until = min(until, self.state.checkpoint.position or until)
        traffic = Inputs(self.state, self.settings, self._reading).bins(since, until)
        if traffic is None or (loads := stored_loads(self.state.store)) is None:
            return traffic
        return traffic.with_loads(loads.flows, on_grid(loads, traffic, loads.flows))

    def all_traffic(self) -> TrafficMatrix | None:
        position = self.state.checkpoint.position or self.state.now
        return self.traffic(position - self.settings.history - 2 * DAY, position)

    def scores(self, since: pd.Timestamp) -> pd.Series:
        return totals(self.state, since)["score"]

    @cached_property
    def routing(self) -> Routing | None:
        """That of the last fit, since the state does not keep the file."""
        rolling = unpack(self.state.store.cached("detector")) if self._reading.links else None
        routes = rolling and rolling.model and rolling.model.routes
        return routes.routing if routes else None

    def explainer(
        self, wanted: Sequence[Event], listed: Sequence[Event]
    ) -> Callable[[Event], Explanation]:
        """What explains each `wanted` event, from traffic that is loaded once for all."""
        spans = (span_around(event, self.state.checkpoint.step) for event in wanted)
        starts, ends = zip(*spans, strict=True)
        traffic, scores = self.traffic(min(starts) - PAST, max(ends)), self.scores(min(starts))

        def explain(event: Event) -> Explanation:
            own = traffic if traffic and traffic.start < event.end else None
            followed = self.state.journal.with_sides(event)
            return explain_event(
                followed, listed, own, scores, self.settings.zone, routing=self.routing
            )

        return explain

    def with_traffic(
        self, review: Review, since: pd.Timestamp | None
    ) -> tuple[Review, TrafficMatrix | None]:
        """`review` with its growth and its events' baselines, and all traffic that is at hand."""
        traffic = self.all_traffic()
        events = list(map(self.state.journal.with_sides, review.events))
        moved = growth(traffic, since or traffic.start) if traffic else None
        return replace(review, events=events, growth=moved), traffic
