"""An event with its traffic in one measure, so that a flood is drawn like any other event."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, pick
from tmanom.events.detection import Detection
from tmanom.events.event import Culprit, Event
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure


class InMeasure(NamedTuple):
    event: Event  # for drawing only: its `_bps` fields are in the measure, too
    traffic: TrafficMatrix
    expected: Floats  # the detector's; NaN where there is none


def in_measure(
    measure: Measure, event: Event, traffic: TrafficMatrix, found: Detection | None
) -> InMeasure:
    """`measure` is bits or the event's own."""
    traffic, expected = traffic.in_measure(measure), found.expected_in(measure) if found else None
    if expected is None:
        expected = np.full_like(traffic.values, np.nan)
    if measure == "bits" or event.rates is None or event.basis != "flows":
        return InMeasure(event, traffic, expected)
    # From the event's second bin on, the forecast has begun to follow it.
    observed, normal = (
        cells[row].astype(float) if 0 <= row < len(cells) else np.full(len(traffic.flows), np.nan)
        for cells, row in (
            (traffic.values, traffic.row_at(event.peak_time)),
            (expected, traffic.row_at(event.start)),
        )
    )
    if event.location and event.location.scope != "move":  # together, as the event states it
        own = np.array(list(map(event.location.holds, traffic.flows))) & ~np.isnan(observed)
        normal *= event.rates.expected / (np.nansum(normal[own]) or np.inf)
    columns = columns_of([each.flow for each in event.flows], traffic.flows)
    pairs = pick(np.array([observed, normal]), columns, np.nan).T.tolist()
    flows = [
        Culprit(*each.flow, *(None if np.isnan(rate) else rate for rate in pair))
        for each, pair in zip(event.flows, pairs, strict=True)
    ]
    restated = replace(
        event,
        size_bps=event.rates.size,
        observed_bps=event.rates.observed,
        expected_bps=event.rates.expected,
        flows=tuple(flows),
    )
    return InMeasure(restated, traffic, expected)
