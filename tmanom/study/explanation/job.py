"""All that `explain` says of one event, as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.events.location import Location
from tmanom.study.explanation.series import place_series
from tmanom.traffic.matrix import TrafficMatrix


@dataclass(frozen=True, eq=False)
class Explanation:
    event: Event
    step: pd.Timedelta
    places: dict[str, pd.DataFrame]  # rates by bin, for its place or for each side of a move
    scores: pd.Series  # of the same bins; NaN where there is none
    earlier: list[Event]  # that began before it at its place
    meanwhile: list[Event]  # the others that overlap it in time

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "event": self.event.record(),
            "places": [
                {"name": name, "bins": _rows(table.assign(score=self.scores))}
                for name, table in self.places.items()
            ],
            "earlier": [event.record() for event in self.earlier],
            "meanwhile": [event.record() for event in self.meanwhile],
        }


def explain_event(
    event: Event,
    events: Sequence[Event],
    traffic: TrafficMatrix | None,
    found: Detection | None,
    zone: ZoneInfo,
) -> Explanation:
    """`found` holds the scores and expected rates of `traffic`. Either is None if it is gone."""
    others = [each for each in events if each.id != event.id]
    here = [each for each in others if _share_a_place(event, each)]
    earlier = [each for each in here if each.start < event.start and each.end <= event.start]
    meanwhile = [each for each in others if each.start < event.end and each.end > event.start]
    if traffic is None:
        return Explanation(event, event.end - event.start, {}, pd.Series(), earlier, meanwhile)
    expected = np.full_like(traffic.values, np.nan) if found is None else found.expected
    if expected is None:
        raise ValueError("explaining needs the expected traffic: detect with keep_expected=True")
    disturbing = [*here, *(each for each in others if each.kind == "network-wide")]
    series = place_series(event, traffic, expected, zone)
    places = {each.name: each.table(disturbing) for each in series if len(each.traffic)}
    places = {name: table for name, table in places.items() if table["observed_bps"].count()}
    times = series[0].traffic.times[series[0].shown]
    scores = pd.Series(np.nan, times) if found is None else found.scores["score"].reindex(times)
    return Explanation(event, traffic.step, places, scores, earlier, meanwhile)


def _share_a_place(one: Event, other: Event) -> bool:
    """Whether a part of either lies within a part of the other. The network is a place apart."""
    return any(_within(a, b) or _within(b, a) for a in _parts(one) for b in _parts(other))


def _parts(event: Event) -> tuple[Location, ...]:
    if event.location is not None:
        return event.location.parts
    if event.kind == "network-wide" or not event.flows:
        return (Location.between(),)
    return (Location.between(*event.flows[0].flow),)


def _within(inner: Location, outer: Location) -> bool:
    if outer.scope == "router":
        return outer.origin in inner.nodes
    ends = (inner.origin, outer.origin), (inner.destination, outer.destination)
    return inner == outer or (outer.scope != "network" and all(b in (None, a) for a, b in ends))


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {"timestamp": time.isoformat()}
        | {
            str(name): float(cell) if np.isfinite(cell) else None
            for name, cell in zip(table, cells, strict=True)
        }
        for time, cells in zip(table.index, table.to_numpy(), strict=True)
    ]
