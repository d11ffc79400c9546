"""A tick's check of events against --link-loads. Whatever is wrong with those, the flows go on."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from tmanom.engine import Engine
from tmanom.events.loads.check import LinkCheck
from tmanom.events.loads.parameters import LoadParameters
from tmanom.events.loads.verdict import still_holds
from tmanom.monitor.feed.link_loads import LinkLoadFeed
from tmanom.monitor.inputs import Inputs
from tmanom.monitor.messages import describe
from tmanom.pipeline import with_loads, with_routing
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY


class TickLinks:
    """The loads and the routing, as one tick has read them."""

    def __init__(self, inputs: Inputs, until: pd.Timestamp) -> None:
        self._inputs, self._settings = inputs, inputs.settings
        self._feed: LinkLoadFeed | None = None
        self.failure: str | None = None
        try:
            self._pull(until)
        except Exception as error:
            self.failure = f"Scored without the link loads: {describe(error, 'reading them')}"

    def _pull(self, until: pd.Timestamp) -> None:
        inputs, state, history = self._inputs, self._inputs.state, self._settings.history
        step, position = state.checkpoint.step, state.checkpoint.position or until
        if (traffic := inputs.bins(until - step, until)) is None:
            return
        _, settings = with_routing(
            traffic, self._settings, replace(inputs.reading, link_loads=None)
        )
        assert settings.routing is not None
        self._settings = settings
        self._feed = LinkLoadFeed(state.store, inputs.reading, settings.routing)
        oldest = min([position, *(event.start for event in state.journal.events(ongoing=True))])
        learned = pd.Timedelta(LoadParameters().calibration)
        if settings.options.views == "estimated":
            learned = max(learned, history)
        self._feed.pull(min(until - oldest, history) + learned + 2 * DAY, until, step)

    def beside(self, traffic: TrafficMatrix) -> TrafficMatrix:
        if self._feed is None:
            return traffic
        return with_loads(traffic, self._feed.beside(traffic), self._settings)

    def check(self, engine: Engine, position: pd.Timestamp, until: pd.Timestamp) -> None:
        """Judge the events of the bins from `position` to `until`, and follow the links' own."""
        checkpoint, routing = self._inputs.state.checkpoint, self._settings.routing
        if self._feed is None or routing is None:
            checkpoint.lacking_loads = "There are no link loads, so they confirm nothing."
            for track in engine.told():
                if track.verdict and not still_holds(track.verdict, track, LoadParameters()):
                    track.verdict = None
            return
        check = LinkCheck(
            bins=self._bins, step=checkpoint.step, routing=routing, settings=self._settings
        )
        memory, end = engine.memory, self._feed.end
        # Loads that come more than a day late are not watched for unrecorded traffic.
        memory.loads_until = max(memory.loads_until or position, position - 2 * DAY)
        engine.check_links(check, max(min(end or memory.loads_until, until), position - DAY))
        checkpoint.lacking_loads = check.problem
        if end is None or end < until:
            checkpoint.loads_until = end or checkpoint.first_tick
            since = "of the last days" if end is None else f"from {end.isoformat()} on"
            checkpoint.lacking_loads = (
                f"The link loads {since} are lacking, so events get no verdict until they come. "
                "Check the source of --link-loads."
            )

    def _bins(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        traffic = self._inputs.bins(max(since, until - self._settings.history), until)
        if traffic is None or self._feed is None or self._settings.routing is None:
            return None
        return traffic.with_loads(self._settings.routing.links, self._feed.beside(traffic))
