import pandas as pd
import pytest

from tmanom.errors import UsageError
from tmanom.traffic.quantities import (
    format_duration,
    format_rate,
    parse_duration,
    parse_time,
    parse_window,
    parse_zone,
)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("5m", 300), ("5 Mins", 300), ("1.5h", 5400), ("2w", 1209600)],
)
def test_durations(text, seconds):
    assert parse_duration(text, "--step").total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "5", "5ms", "0d", "-1d", "1month", "999999999w"])
def test_what_is_no_duration(text):
    with pytest.raises(UsageError, match="--step"):
        parse_duration(text, "--step")


def test_a_capital_m_is_neither_minutes_nor_months():
    with pytest.raises(UsageError, match=r"--refit: '2M' .* 2min or 60d"):
        parse_duration("2M", "--refit")


@pytest.mark.parametrize("text", ["0", "0s", "0h", "0.0 days", "0ms"])
def test_zero_in_any_unit_where_it_is_allowed(text):
    assert parse_duration(text, "--delay", allow_zero=True) == pd.Timedelta(0)
    with pytest.raises(UsageError):
        parse_duration(text, "--step")


def test_a_naive_time_is_local_unless_the_clocks_make_it_ambiguous():
    paris = parse_zone("europe/paris")
    assert parse_time("2026-07-01 12:00", paris, "--since") == pd.Timestamp("2026-07-01 10:00Z")
    with pytest.raises(UsageError, match="offset"):
        parse_time("2026-10-25 02:30", paris, "--since")


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        *((text, "2026-06-24 23:10") for text in ("7d", "1w", "7 days ago", "-7d", "now-168h")),
        ("Now", "2026-07-01 23:10"),
        ("today", "2026-07-01 22:00"),
        ("9:30", "2026-07-02 07:30"),
        ("Yesterday 22:00", "2026-07-01 20:00"),
        ("20260701T1200", "2026-07-01 10:00"),
    ],
)
def test_a_time_may_be_told_from_now_on_the_local_clock(text, utc):
    now, paris = pd.Timestamp("2026-07-01 23:10Z"), parse_zone("Europe/Paris")
    assert parse_time(text, paris, "--since", now) == pd.Timestamp(utc, tz="UTC")


def test_a_window_in_a_setting_cannot_move_with_the_clock():
    now, zone = pd.Timestamp("2026-07-01 23:10Z"), parse_zone(None)
    assert parse_window("now/2h", zone, "--window", now) == (now, now + pd.Timedelta("2h"))
    with pytest.raises(UsageError, match="--exclude"):
        parse_window("now/2h", zone, "--exclude")


def test_readable_rates_and_spans():
    assert list(map(format_rate, (0, 999_700, -1.254e9))) == ["0 b/s", "1 Mb/s", "-1.25 Gb/s"]
    spans = pd.to_timedelta(["45min", "2h", "76h 5min"])
    assert list(map(format_duration, spans)) == ["45 min", "2 h", "3 d 4 h"]
