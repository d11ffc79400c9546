"""Restate an event that was followed in packets or flows: its `_bps` fields are in bit/s."""

from dataclasses import replace

import numpy as np

from tmanom.detector.model import Scored
from tmanom.events.event import Culprit, Event, Rates
from tmanom.traffic.matrix import columns_of
from tmanom.traffic.measures import Measure


def with_bits(event: Event, measure: Measure, scored: Scored) -> Event:
    """`event` has that measure's rates in its `_bps` fields, and its peak among `scored`."""
    row, model = scored.traffic.row_at(event.peak_time), scored.model
    assert event.location is not None
    own = np.array([event.location.holds(flow) for flow in model.flows])
    if event.location.links:  # along a path each link has the same traffic
        own = columns_of(model.flows, [event.links[0].link]) >= 0
    cells = {}
    for name in (each for each in model.scorer.measures if each != "flows"):
        view = scored.in_measure(name)
        cells[name] = view.observed[row], view.expected(slice(row, row + 1))[0][0]
    own &= ~np.isnan(sum(observed for observed, _ in cells.values()))
    sums = {name: [float(each[own].sum()) for each in pair] for name, pair in cells.items()}

    observed, expected = event.observed_bps or 0.0, event.expected_bps or 0.0
    if measure == "packets":  # what was followed allows for the flood's own bits
        expected = sums["packets"][1] = min(expected, sums["packets"][1])
    sizes = [
        bits / 8 / packets if packets else None
        for bits, packets in zip(sums["bits"], sums.get("packets", (0, 0)), strict=True)
    ]
    bits, usual = (np.nan_to_num(each) for each in cells["bits"])
    columns = columns_of([each.flow for each in event.flows], model.flows).tolist()
    risen = [each for each in event.links if (each.observed_bps or 0) > (each.expected_bps or 0)]
    crossed = columns_of([each.link for each in risen], model.flows).tolist()
    return replace(
        event,
        links=tuple(
            each._replace(observed_bps=float(bits[column]), expected_bps=float(usual[column]))
            for each, column in zip(risen, crossed, strict=True)
        ),
        measure=measure,
        rates=Rates(abs(observed - expected), observed, expected, *sizes),
        size_bps=max(sums["bits"][0] - sums["bits"][1], 0),
        observed_bps=sums["bits"][0],
        expected_bps=sums["bits"][1],
        flows=tuple(
            Culprit(*each.flow, float(bits[column]), float(usual[column]))
            for each, column in zip(event.flows, columns, strict=True)
        ),
    )


def as_at_peak(event: Event, restated: Event) -> Event:
    """`event`, whose peak is still that of `restated`, with the figures of that."""
    names = ("id", "measure", "rates", "size_bps", "observed_bps", "expected_bps", "flows", "links")
    return replace(event, **{name: getattr(restated, name) for name in names})
