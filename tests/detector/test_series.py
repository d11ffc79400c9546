"""Series with plain names, hubs, and series that are new."""

from dataclasses import replace

import numpy as np
import pytest
from calm import DAY, calm_traffic

from tmanom.api import detect
from tmanom.detector.fit import fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.packing import pack, unpack
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import Flow

SETTINGS = Settings.parse(DetectOptions())
MESH = calm_traffic(6, days=13)
NAMES = tuple(Flow(f"c{number:02}") for number in range(len(MESH.flows)))
PLAIN = replace(MESH, flows=NAMES, network="series")
SINCE, NOON = 12 * DAY, DAY // 2


def last_day(traffic, settings=SETTINGS):
    model = fit(traffic.rows(0, SINCE), settings).model
    return model.score(traffic.rows(SINCE, len(traffic)), settings.zone)


@pytest.mark.parametrize("method", ["cca", "deep-cca"])
@pytest.mark.parametrize("view", ["week", "day", "synthetic", "estimated", "aggregated"])
def test_each_view_finds_a_plain_series_that_dies(view, method):
    values, column = PLAIN.values.copy(), int(PLAIN.values[0].argmax())
    values[SINCE + NOON :, column] = 0
    settings = Settings.parse(DetectOptions(views=view, method=method))
    found = last_day(replace(PLAIN, values=values), settings)
    assert (found.q[:NOON] > found.model.limit).mean() < 0.05
    assert found.q[NOON + 1] > found.model.limit
    cause = found.causes(NOON + 1)[0]
    assert (cause.level, cause.columns.tolist(), cause.rose) == ("flow", [column], False)


@pytest.mark.parametrize("measure", ["packets", "flows"])
def test_a_plain_series_is_flooded_in_its_own_measure(measure):
    noise = np.random.default_rng(0).normal(1, 0.02, PLAIN.values.shape).astype(np.float32)
    measures = {"packets": PLAIN.values / 8000 * noise, "flows": PLAIN.values / 1e6 * noise}
    measures[measure][SINCE + NOON, 3] += measures[measure][SINCE].sum()
    found = last_day(replace(PLAIN, measures=measures))
    assert found.q[NOON] > found.model.limit
    assert ("flow", [3], measure) in [
        (cause.level, cause.columns.tolist(), cause.measure) for cause in found.causes(NOON)
    ]


def test_a_spoke_has_no_total_of_its_own_and_only_the_largest_vote():
    hub = replace(MESH, flows=tuple(Flow("core", name.origin) for name in NAMES))
    settings = replace(SETTINGS, parameters=replace(SETTINGS.parameters, max_voters=10))
    series = fit(hub, settings).model.scorer.parts["bits"].series
    largest = {hub.flows[column].destination for column in np.argsort(-hub.values[0])[:5]}
    assert (series.nodes, len(series.voters)) == (("core",), 10)
    assert largest < set(series.voters)


@pytest.mark.parametrize("before", [0, np.nan, None])
@pytest.mark.parametrize(("traffic", "new"), [(MESH, Flow("Z", "P1")), (PLAIN, Flow("new"))])
def test_a_new_series_counts_towards_its_node_from_its_first_bin(traffic, new, before):
    """With None, the fit has not seen the column, as in a monitor."""
    rates = np.full((len(traffic), 1), before or 0, np.float32)
    rates[SINCE + NOON :] = 0.3 * traffic.usual_total
    wider = replace(traffic, flows=(*traffic.flows, new), values=np.hstack([traffic.values, rates]))
    rolling = RollingFit(traffic.time_of(SINCE))
    list(rolling.advance((traffic if before is None else wider).rows(0, SINCE + NOON), SETTINGS))
    (found,) = unpack(pack(rolling)).advance(wider, SETTINGS)
    assert found.q[0] > found.model.limit
    assert any(
        cause.level == "destination" and cause.rose and len(traffic.flows) in cause.columns
        for cause in found.causes(0)
    )


def test_a_series_that_has_come_to_stay_is_soon_normal():
    values = MESH.values.copy()
    values[: 8 * DAY + NOON, ["P0" in flow for flow in MESH.flows]] = np.nan
    parts = RollingFit(MESH.time_of(10 * DAY)).advance(replace(MESH, values=values), SETTINGS)
    flagged = [(part.q > part.model.limit).mean() for part in parts]
    assert max(flagged) < 0.15 and flagged[-1] < 0.02  # a day and a half of it, then two more


def test_a_flood_from_a_source_that_never_sent_is_a_page():
    frame, onset = MESH.to_frame(), MESH.time_of(SINCE + NOON)
    frame.loc[onset : MESH.time_of(SINCE + NOON + 5), "Z->P1"] = MESH.usual_total
    events = detect(frame, since=MESH.time_of(SINCE)).events
    pages = [event for event in events if event.severity == "critical"]
    assert [(event.start, event.direction) for event in pages] == [(onset, "up")]
