"""One thing happens on calm traffic. It is told once, as what it is, and nothing is invented."""

import numpy as np
import pandas as pd
from calm import START, calm_traffic

from tmanom.api import detect

DAY, HOUR = pd.Timedelta("1D"), pd.Timedelta("1h")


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
