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
    if measure == "bits" or event.rates is None:
        return InMeasure(event, traffic, expected)
    columns = columns_of([each.flow for each in event.flows], traffic.flows)

    def cells(of: Floats, row: int) -> list[float | None]:
        if not 0 <= row < len(of):
            return [None] * len(columns)
        rates = pick(of[row], columns, np.nan)
        return [None if np.isnan(rate) else rate for rate in rates.tolist()]

    # From the event's second bin on, the forecast has begun to follow it.
    observed = cells(traffic.values, traffic.row_at(event.peak_time))
    normal = cells(expected, traffic.row_at(event.start))
    flows = [
        Culprit(*each.flow, seen, usual)
        for each, seen, usual in zip(event.flows, observed, normal, strict=True)
    ]
    restated = replace(
        event,
        size_bps=event.rates.size,
        observed_bps=event.rates.observed,
        expected_bps=event.rates.expected,
        flows=tuple(flows),
    )
    return InMeasure(restated, traffic, expected)
