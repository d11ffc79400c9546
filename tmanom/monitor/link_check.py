"""A tick's check of events against --link-loads. Whatever is wrong with those, the flows go on."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from tmanom.events.beside.check import CALIBRATION_SPAN, LinkCheck, Sources
from tmanom.events.event import Event
from tmanom.monitor.failures import describe
from tmanom.monitor.feed.link_loads import LinkLoadFeed
from tmanom.pipeline import with_loads, with_routing
from tmanom.traffic.matrix import TrafficMatrix

if TYPE_CHECKING:
    from tmanom.detector.settings import Settings
    from tmanom.events.measures import MeasureTrackers
    from tmanom.monitor.detector import Inputs
    from tmanom.monitor.state.state import State

log = logging.getLogger(__name__)

_DAY = pd.Timedelta(days=1)  # loads that are later are not watched for unrecorded traffic


class TickLinks:
    """The loads and the routing, as one tick has read them."""

    def __init__(self, state: State, inputs: Inputs, until: pd.Timestamp) -> None:
        self._state, self._inputs = state, inputs
        self._feed: LinkLoadFeed | None = None
        self._settings: Settings = inputs.settings
        self.failure: str | None = None
        try:
            self._pull(until)
        except Exception as error:
            self.failure = f"Scored without the link loads: {describe(error, 'reading them')}"

    def _pull(self, until: pd.Timestamp) -> None:
        state, inputs, history = self._state, self._inputs, self._settings.history
        step, position = state.checkpoint.step, state.checkpoint.position or until
        if (traffic := inputs.bins(until - step, until)) is None:
            return
        settings = with_routing(traffic, self._settings, replace(inputs.reading, link_loads=None))[
            1
        ]
        assert settings.routing is not None
        self._settings = settings
        self._feed = LinkLoadFeed(state.store, inputs.reading, settings.routing)
        oldest = min([position, *(each.start for each in state.journal.events(ongoing=True))])
        learned = history if settings.options.views == "estimated" else CALIBRATION_SPAN
        span = min(until - oldest, history) + max(learned, CALIBRATION_SPAN) + 2 * _DAY
        self._feed.pull(span, until, step)

    def beside(self, traffic: TrafficMatrix) -> TrafficMatrix:
        if self._feed is None:
            return traffic
        return with_loads(traffic, self._feed.beside(traffic), self._settings)

    def checked(
        self, tracker: MeasureTrackers, events: list[Event], position: pd.Timestamp,
        until: pd.Timestamp,
    ) -> list[Event]:  # fmt: skip
        """The `events` of the bins from `position` to `until`, judged, and the links' own."""
        journal, checkpoint = self._state.journal, self._state.checkpoint
        if tracker.links is None:  # what it had announced before it was lost is to be found again
            own = (e.start for e in journal.events(ongoing=True) if e.basis != "flows")
            tracker.links = LinkCheck(min([position, *own]))
        check, routing = tracker.links, self._settings.routing
        if self._feed is None or routing is None:
            checkpoint.lacking_loads = "There are no link loads, so they confirm nothing."
            return check.judged(events, None) + check.open_events()
        sources = Sources(self._bins, checkpoint.step, routing, self._settings)
        events, end = check.judged(events, sources), self._feed.end
        check.position = max(check.position, position - 2 * _DAY)
        watched = max(min(end or check.position, until), position - _DAY)
        known = partial(self._with_recorded, events)
        events = events + check.advance(watched, known, sources)
        check.forget_before(min([until, *(each.start for each in events if each.ongoing)]))
        checkpoint.lacking_loads = check.problem
        if end is None or end < until:
            since = "of the last days" if end is None else f"from {end.isoformat()} on"
            checkpoint.lacking_loads = (
                f"The link loads {since} are lacking, so events get no verdict until they come. "
                "Check the source of --link-loads."
            )
        return events

    def _bins(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        traffic = self._inputs.bins(max(since, until - self._settings.history), until)
        if traffic is None or self._feed is None or self._settings.routing is None:
            return None
        return traffic.with_loads(self._settings.routing.links, self._feed.beside(traffic))

    def _with_recorded(self, events: list[Event]) -> list[Event]:
        """Also those that closed before their loads came."""
        return [*events, *(each for each in self._state.journal.events() if not each.ongoing)]
