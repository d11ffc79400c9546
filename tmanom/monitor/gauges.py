"""The observed and the expected traffic of the network and its places, as bins are scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from tmanom.arrays import Floats, Ints
from tmanom.detector.model import Scored
from tmanom.engine import Engine, days_of
from tmanom.events.finders.keys import Keys
from tmanom.events.history import History, known_sum, local_days
from tmanom.monitor.memory import basis
from tmanom.monitor.state import records
from tmanom.monitor.state.state import State
from tmanom.monitor.state.store import Store, seconds
from tmanom.study.outlook import Outlook, calm

MAX_PLACES = 500  # each is four series in Prometheus
COLUMNS = ("observed", "expected", "lower", "upper", "score")
_SAMPLED_EVERY = pd.Timedelta(hours=5)  # to rank places by their highs, at all hours of the day
_KEPT = pd.Timedelta(days=92)  # of the network's bins: a quarter, in about 2 MB


class Readings(NamedTuple):
    """Of the last scored bin."""

    places: list[tuple[str, str]]  # the scope and the name of each
    rates: Floats  # observed, expected, lower and upper, by places
    left_out: int  # places beyond the cap


@dataclass(frozen=True)
class _Day:
    basis: tuple[int, int, int]  # the day, the cap, and a checksum of the flows and rules
    keys: Ints
    left_out: int
    outlooks: list[Outlook | None]


def note_bins(state: State, scored: Scored, history: History, engine: Engine, most: int) -> None:
    """Keep the network's rates in each bin, and those of the `most` places in the last."""
    keys, store = Keys(history.columns, engine.rules.groups), state.store
    for number, rows in days_of(scored, history):
        bins = scored.traffic.rows(rows.start, rows.stop)
        wanted = number, most, basis(engine, state)
        day = records.cached(store, "outlooks", _Day)
        if day is None or day.basis != wanted:
            day = _learn(state, history, engine, keys, start=bins.start, wanted=wanted)
            store.set_cached("outlooks", records.pack(day))
        clock = local_days(bins.times + bins.step / 2, history.zone)
        expected = np.full((len(day.keys), 3, len(bins)), np.nan)
        for index, outlook in enumerate(day.outlooks):
            if outlook is not None:
                expected[index] = outlook.at(clock)
        starts = map(seconds, bins.times)
        cells = [known_sum(bins.values), *expected[0], scored.q[rows] / scored.model.limit]
        store.sql_many(
            "REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?)",
            zip(starts, *np.array(cells).tolist(), strict=True),
        )
        last = int(np.flatnonzero(bins.present)[-1])
        rates = np.vstack([keys.rates(bins.values[last][None], day.keys), expected[..., last].T])
        places = [(str(place.scope), str(place)) for place in map(keys.place, day.keys.tolist())]
        store.set_cached("readings", records.pack(Readings(places, rates, day.left_out)))
    store.sql("DELETE FROM totals WHERE start < ?", [seconds(scored.traffic.end - _KEPT)])


def _learn(
    state: State,
    history: History,
    engine: Engine,
    keys: Keys,
    *,
    start: pd.Timestamp,
    wanted: tuple[int, int, int],
) -> _Day:
    """The network comes first, then the watched keys, then the nodes; the largest of each first."""
    past, columns, most = history.learned_by(start), history.columns, wanted[1]
    cells = past.cells("bits")
    watched = [keys.of_places(rule.places) for rule in engine.rules.rules if rule.watch]
    ordered, sample = [0], cells[:: history.bins_in(_SAMPLED_EVERY)]
    for tier in (np.concatenate([[0], *watched]), keys.of_nodes(np.arange(2 * len(columns.nodes)))):
        sizes = np.fmax.reduce(keys.rates(sample, tier), axis=0, initial=0)
        ordered += tier[np.argsort(-sizes, kind="stable")].tolist()
    ordered = list(dict.fromkeys(ordered))
    chosen = np.array(ordered[:most], np.intp)
    events = [
        (event, columns.at(event.location)) for event in state.journal.since(past.traffic.start)
    ]
    outlooks = []
    for key, rates in zip(chosen.tolist(), keys.rates(cells, chosen).T, strict=True):
        members = keys.members(key)
        own = (event for event, is_there in events if is_there[members].any())
        outlooks.append(
            Outlook.learn(calm(rates, past.traffic, own), past.clock, past.traffic.step)
        )
    return _Day(wanted, chosen, len(ordered) - len(chosen), outlooks)


def readings(store: Store) -> Readings | None:
    return records.cached(store, "readings", Readings)


def totals(state: State, since: pd.Timestamp | None) -> pd.DataFrame:
    """The network's `COLUMNS` in each bin that is kept from then on, up to the last scored one."""
    checkpoint = state.checkpoint
    span = seconds(since) if since else 0, seconds(checkpoint.position or state.now)
    rows = state.store.sql("SELECT * FROM totals WHERE start >= ? AND start < ?", span).fetchall()
    cells = np.array(rows, float).reshape(-1, 1 + len(COLUMNS))
    times = pd.to_datetime(cells[:, 0].astype(int), unit="s", utc=True)
    return pd.DataFrame(cells[:, 1:], times, COLUMNS).asfreq(to_offset(checkpoint.step))
