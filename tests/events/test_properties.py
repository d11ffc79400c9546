"""What holds for any incident on calm traffic. Each seed draws a network and an incident."""

import numpy as np
import pandas as pd
import pytest
from calm import START, calm_traffic

from tmanom.api import detect

DAY, HOUR = pd.Timedelta("1D"), pd.Timedelta("1h")


def drawn(seed):
    """The traffic, a node, the flows at one or both of its ends, and a time on the last day."""
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(5, 10))
    frame = calm_traffic(nodes, days=10, seed=seed).to_frame().astype(float)
    node = f"P{rng.integers(1, nodes)}"
    pattern = rng.choice([f"^{node}->", f"->{node}$", node])
    onset = START + 9 * DAY + int(rng.integers(6, 60)) * pd.Timedelta("10min")
    return frame, node, frame.columns.str.contains(pattern), onset


def events(frame):
    found = detect(frame, since=START + 9 * DAY).events
    return [event for event in found if event.outcome != "merged"]


def scaled(frame, flows, onset, hours, factor):
    frame = frame.copy()
    frame.loc[(frame.index >= onset) & (frame.index < onset + hours * HOUR), flows] *= factor
    return frame


@pytest.mark.parametrize("seed", range(6))
def test_an_incident_is_one_event_and_none_lies_elsewhere(seed):
    frame, node, flows, onset = drawn(seed)
    known = {event.where for event in events(frame)}
    factor = [0, 0.05, 0.4, 3][seed % 4]
    added = [
        event
        for event in events(scaled(frame, flows, onset, 3, factor))
        if onset <= event.start < onset + 6 * HOUR and event.where not in known
    ]
    assert [(event.start, event.location.nodes) for event in added] == [(onset, (node,))]


@pytest.mark.parametrize("seed", range(6, 9))
def test_a_deeper_or_longer_outage_is_never_milder_or_shorter(seed):
    frame, node, flows, onset = drawn(seed)
    told = []
    for hours, left in [(0.3, 0.6), (0.3, 0.2), (2, 0.2), (2, 0.02), (9, 0.02), (9, 0)]:
        found = events(scaled(frame, flows, onset, hours, left))
        (event,) = (own for own in found if own.start == onset and node in own.location.nodes)
        told.append((event.severity == "critical", event.end))
    for figures in zip(*told, strict=True):
        assert list(figures) == sorted(figures)
    assert (told[0][0], told[-1][0]) == (False, True)
