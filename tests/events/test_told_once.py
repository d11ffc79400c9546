"""One thing happens on calm traffic. It is told once, as what it is, and nothing is invented."""

import numpy as np
import pandas as pd
from calm import START, calm_traffic

from tmanom.api import detect

DAY, HOUR = pd.Timedelta("1D"), pd.Timedelta("1h")
TODAY = START + 15 * DAY


def calm(nodes=8, days=16):
    return calm_traffic(nodes, days).to_frame().astype(float)


def during(frame, start, length):
    return (frame.index >= start) & (frame.index < start + length)


def begun(frame, start, length, **options):
    """The events that begin in that span, on a day that is scored from its midnight."""
    events = detect(frame, since=start.floor("D"), **options).events
    told = [event for event in events if event.outcome != "merged"]
    return [event for event in told if start <= event.start < start + length]


def noisy_day(step, days, sizes, noise):
    """Traffic with a deep night, in bins of any length."""
    times = pd.date_range(START, START + days * DAY, freq=step, inclusive="left")
    day = 0.3 + 0.7 * np.exp(-(((np.asarray(times.hour + times.minute / 60) - 13) / 4.5) ** 2))
    scatter = np.random.default_rng(1).lognormal(0, noise, (len(times), len(sizes)))
    return pd.DataFrame(day[:, None] * [*sizes.values()] * scatter, times, [*sizes])


def mesh(nodes):
    pairs = [(one, other) for one in range(nodes) for other in range(nodes) if one != other]
    return {f"P{one}->P{other}": 4e9 / (2 + one) / (2 + other) for one, other in pairs}


def test_a_router_that_is_down_is_one_page_for_both_directions():
    frame, onset = calm(), START + 15 * DAY + 8 * HOUR
    frame.loc[during(frame, onset, 4 * HOUR), frame.columns.str.contains("P1")] *= 0.05
    (event,) = begun(frame, onset, 6 * HOUR)
    assert (event.kind, event.where, event.severity) == ("drop", "P1", "critical")
    assert (event.end, event.outcome) == (onset + 4 * HOUR, "recovered")


def test_a_fall_in_bins_of_a_minute_is_one_drop():
    frame, onset = noisy_day("1min", 6, mesh(5), 0.1), START + 5 * DAY + 8 * HOUR
    frame.loc[during(frame, onset, HOUR / 3), frame.columns.str.endswith("P1")] *= 0.1
    assert [(event.kind, event.where) for event in begun(frame, onset, HOUR)] == [("drop", "to P1")]


def test_no_rise_follows_a_drop_at_the_bottom_of_the_night():
    frame, onset = noisy_day("5min", 12, mesh(8), 0.04), START + 11 * DAY + 3 * HOUR
    frame.loc[during(frame, onset, HOUR), frame.columns.str.startswith("P2")] *= 0.2
    assert [event.kind for event in begun(frame, onset, 6 * HOUR)] == ["drop"]


def test_a_dead_customer_has_not_moved_to_one_that_is_noisy():
    sizes = {f"core->c{rank}": 4e9 / (rank + 1) ** 0.9 for rank in range(300)}
    frame, first = noisy_day("10min", 9, sizes, 0.2), START + 8 * DAY + HOUR
    onsets = {rank: first + 5 * (rank - 2) * HOUR for rank in range(2, 6)}
    for rank, onset in onsets.items():
        frame.loc[during(frame, onset, 3 * HOUR), f"core->c{rank}"] = 0
    told = [event for event in begun(frame, first, DAY) if event.start in onsets.values()]
    assert [(event.kind, event.where) for event in told] == [
        ("drop", f"core->c{rank}") for rank in onsets
    ]


def test_a_flood_invents_no_drop_elsewhere():
    frame, onset = calm(nodes=4, days=10), START + 9 * DAY + 20 * HOUR
    frame.loc[during(frame, onset, HOUR / 2), frame.columns.str.endswith("P1")] += 4e9
    (event,) = begun(frame, onset, 2 * HOUR)
    assert (event.kind, event.where, event.severity) == ("many-to-one", "to P1", "critical")


def test_a_loss_of_the_whole_network_stays_critical_until_it_ends():
    frame, onset = calm(), START + 15 * DAY + 2 * HOUR
    frame.loc[during(frame, onset, 15 * HOUR)] *= 0.55
    (event,) = begun(frame, onset, 18 * HOUR)
    assert (event.kind, event.critical_end) == ("network-wide", onset + 15 * HOUR)


def test_an_exception_for_a_node_reaches_an_event_of_the_whole_network(tmp_path):
    frame, onset = calm(), START + 15 * DAY + 8 * HOUR
    frame.loc[during(frame, onset, HOUR)] *= 0.5
    rules = tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nnodes = ["P1"]\nmin-size = 0\n[[rule]]\nmin-size = "100G"\n')
    assert [event.kind for event in begun(frame, onset, HOUR, rules=rules)] == ["network-wide"]


def test_a_flood_early_in_a_review_is_not_its_own_highest_half_hour():
    frame, onset = calm(nodes=5, days=6), START + 3 * DAY + 12 * HOUR
    frame.loc[during(frame, onset, HOUR), frame.columns.str.endswith("P1")] *= 6
    (event,) = (own for own in detect(frame).events if own.start == onset)
    assert (event.where, event.severity) == ("to P1", "critical")


def later(frame, flows, hours, factor):
    """Scale those flows from so many hours into the day that is scored."""
    frame.loc[frame.index >= TODAY + hours * HOUR, frame.columns.str.contains(flows)] *= factor
    return frame


def at_place(frame, where):
    return [event for event in detect(frame, since=TODAY).events if event.where == where]


def test_a_flood_that_shrinks_to_one_that_would_page_has_not_ended():
    (event,) = at_place(later(later(calm(6), "P2$", 8, 40), "P2$", 11, 1 / 8), "to P2")
    assert (event.ongoing, event.severity) == (True, "critical")


def test_a_short_burst_does_not_excuse_a_flood_that_lasts():
    frame = later(calm(6), "P2$", 14, 10)
    frame.loc[TODAY + 8 * HOUR, frame.columns.str.endswith("P2")] *= 12
    burst, flood = at_place(frame, "to P2")
    assert (burst.severity, flood.severity, flood.repeats) == ("warning", "critical", 1)


def test_a_large_flow_that_stays_down_as_its_node_returns_is_told():
    frame = later(calm(6), "P3->P2", 8, 0)
    frame.loc[during(frame, TODAY + 8 * HOUR, 4 * HOUR), frame.columns.str.endswith("P2")] = 0
    (event,) = at_place(frame, "P3->P2")
    assert (event.kind, event.start, event.ongoing) == ("drop", TODAY + 12 * HOUR, True)


def test_the_outage_of_another_node_does_not_pass_for_a_quiet_day():
    frame = later(calm(6), "P5$", 4, 0.62)
    others = frame.columns.str.contains("P0") & ~frame.columns.str.endswith("P5")
    frame.loc[during(frame, TODAY + 9 * HOUR, 6 * HOUR), others] *= 0.02
    (event,) = at_place(frame, "to P5")
    assert event.outcome != "recovered"


def test_a_fall_that_has_eased_pages_again_when_its_place_goes_dark():
    frame = later(calm(6, days=17), "P2$", 8, 0.2)
    assert [event.severity for event in at_place(frame, "to P2")] == ["warning"]
    assert [event.severity for event in at_place(later(frame, "P2$", 40, 0.1), "to P2")] == [
        "critical"
    ]


def test_a_move_whose_traffic_is_soon_lost_goes_on_as_a_drop():
    frame = calm(6)
    moved = during(frame, TODAY + 8 * HOUR, HOUR)
    frame.loc[moved, "P0->P2"] += 0.9 * frame.loc[moved, "P0->P1"]
    (event,) = at_place(later(frame, "P0->P1", 8, 0.1), "P0->P1")
    assert (event.kind, event.start, event.ongoing) == ("drop", TODAY + 8 * HOUR, True)


def test_two_empty_bins_an_hour_apart_are_no_page():
    frame = calm(6)
    frame.loc[[TODAY + 8 * HOUR, TODAY + 9 * HOUR], frame.columns.str.endswith("P2")] = 0
    assert {event.severity for event in at_place(frame, "to P2")} == {"warning"}


def test_a_flood_that_passes_a_threshold_is_one_event(tmp_path):
    frame, rules = calm(6), tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nflows = ["P0->P2"]\nabove = "5G"\nmin-duration = "20min"\n')
    frame.loc[during(frame, TODAY + 8 * HOUR, 3 * HOUR), "P0->P2"] += 20e9
    (event,) = begun(frame, TODAY + 8 * HOUR, 2 * HOUR, rules=rules)
    assert "threshold of 5 Gb/s" in event.summary


def test_a_flood_in_bits_is_not_told_in_the_few_flows_that_came_with_it():
    frame, onset = calm(nodes=3, days=4), START + 3 * DAY + 12 * HOUR
    counts, flood = frame * 0 + 1 / 600, during(frame, onset, 2 * HOUR)
    frame.loc[flood, "P1->P2"] *= 20
    counts.loc[flood, "P1->P2"] *= 2
    (event,) = begun(frame, onset, HOUR, flow_counts=counts)
    assert (event.measure, event.severity) == ("bits", "critical")
