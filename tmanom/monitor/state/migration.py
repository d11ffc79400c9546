"""Older states, brought to this version. Nothing else in the monitor knows of them."""

import io
import json
import os
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tmanom.events.event import STALE_FEED, event_id
from tmanom.events.location import NETWORK, Location
from tmanom.events.parameters import EventParameters
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.ledger import Entry, Ledger, Stamp
from tmanom.monitor.state.records import event_of
from tmanom.monitor.state.shares import Share, Shares
from tmanom.monitor.state.store import Store, seconds
from tmanom.traffic.matrix import Flow, TrafficMatrix

Record = dict[str, Any]
_DAMAGE = (EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)
_CRITICAL_SCORE = 3  # by which version 1, which wrote down no severity, judged an event
_MAX_LAG_BINS = 10  # stands in for the feed's own limit until the next tick


def migrate(store: Store) -> None:
    """As part of the open transaction. The next tick follows the open events on."""
    version = store.version
    store.extend_schema()
    if version == 1:
        _complete_progress(store)
        queues = store.sql("SELECT DISTINCT sink FROM outbox")
        store.set_fact("sinks", {"names": [name for (name,) in queues]})
        with suppress(*_DAMAGE):
            _move_ledger(store)
        with suppress(*_DAMAGE):
            _move_shares(store)
    else:
        Ledger(store).retire({})  # which sorts the old files
        for key, files in store.sql("SELECT id, file FROM shares").fetchall():
            owner = os.fsencode(_owner(store, json.loads(files)))
            store.sql("UPDATE shares SET file = ? WHERE id = ?", [owner, key])
    if (progress := store.fact("progress")) and not progress.get("max_lag_seconds"):
        max_lag = _MAX_LAG_BINS * (progress["step_seconds"] or 0)
        store.set_fact("progress", progress | {"max_lag_seconds": max_lag})
    _rewrite_events(store)
    if version == 1:
        _reopen_outages(store)
    store.sql("DELETE FROM tracker")
    store.sql("DELETE FROM cache")


def _complete_progress(store: Store) -> None:
    if record := store.fact("progress"):
        was_scoring = record["score"] is not None and not record["learning"]
        added = {
            "clock": record["last_tick"],
            "detector_position": record["position"],
            "last_scored": record["position"] if was_scoring else None,
        }
        store.set_fact("progress", record | added)


def _rewrite_events(store: Store) -> None:
    """Wherever they stand: in the journal, in what was last told of them, and in notices."""
    rows = store.sql("SELECT id, record, opening, announcement FROM events").fetchall()
    for key, text, opening, announcement in rows:
        event = _upgraded(json.loads(text))
        if opening is not None:
            # An alert of version 1 had no stage, and other labels would make it another alert.
            first = {"stage": {}, "forms": [[event["kind"], event["where"]]], "verdicts": []}
            told = first | {"event": json.loads(text)} | json.loads(announcement or "{}")
            announcement = json.dumps(told | {"event": _upgraded(told["event"])})
        update = "UPDATE events SET record = ?, announcement = ? WHERE id = ?"
        store.sql(update, [json.dumps(event), announcement, key])
    for key, text in store.sql("SELECT id, notice FROM outbox").fetchall():
        notice = {"stage": {}, "replaced": None} | json.loads(text)
        notice["event"] = _upgraded(notice["event"])
        store.sql("UPDATE outbox SET notice = ? WHERE id = ?", [json.dumps(notice), key])


def _reopen_outages(store: Store) -> None:
    """Version 1 closed an outage after some hours. One that still lasts is announced anew."""
    checkpoint = Checkpoint.load(store)
    if checkpoint is None or (until := checkpoint.position) is None:
        return
    history = History(store, Layouts(store), checkpoint.step)
    query = "SELECT record FROM events WHERE NOT ongoing ORDER BY start"
    events = [event_of(json.loads(record)) for (record,) in store.sql(query)]
    # The last at each place, so that an outage which came twice is reopened once.
    falls = {event.location: event for event in events if event.direction == "down"}
    for fall in (event for event in falls.values() if event.lasting):
        if (since := history.load(fall.end, until)) is None:
            continue
        cells = since.values[:, [fall.location.holds(flow) for flow in since.flows]]
        most_left = (1 - EventParameters().dark_loss) * (fall.expected_bps or 0)
        if np.isnan(cells).all() or np.nansum(cells, axis=1).max() > most_left:
            continue
        key = event_id(fall.start, fall.id)
        outage = replace(fall, id=key, end=until, ongoing=True, lasting=False, critical_end=None)
        record = json.dumps(outage.record())
        insert = "INSERT INTO events (id, start, ongoing, record) VALUES (?, ?, 1, ?)"
        store.sql(insert, [key, seconds(fall.start), record])


def _upgraded(event: Record) -> Record:
    event = _with_place_and_severity(event)
    if event["severity"] != "critical":
        return event
    end = None if event["ongoing"] else event["end"]
    return event | {"critical_start": event["start"], "critical_end": end}


def _with_place_and_severity(event: Record) -> Record:
    """Version 2 left the events of version 1 without those, and a stale feed without a place."""
    kind, rose = event["kind"], (event["observed_bps"] or 0) > (event["expected_bps"] or 0)
    is_critical = kind == STALE_FEED or event["peak_score"] >= _CRITICAL_SCORE
    event = {"severity": "critical" if is_critical else "warning"} | event
    if event.get("location"):
        return event
    direction: str | None = "moved" if kind == "shift" else "up" if rose else "down"
    if event["observed_bps"] is None or kind == "new-router":
        direction = None
    return event | {"location": _location(event).record(), "direction": direction}


def _location(event: Record) -> Location:
    """That whose prose is the event's `where`."""
    flows = [Location.between(flow["origin"], flow["destination"]) for flow in event["flows"]]
    places = [NETWORK, *flows]
    places += [Location.move((left,), (went,)) for left in flows for went in flows]
    word, _, node = event["where"].partition(" ")
    if event["kind"] not in ("new-router", "retired-router"):
        places.append(Location.between(node) if word == "from" else Location.between(None, node))
    fitting = (place for place in places if str(place) == event["where"])
    return next(fitting, Location.router(event["where"]))


def _move_shares(store: Store) -> None:
    [_, *stored], arrays = _cached(store, "shares")
    shares = Shares(store, Layouts(store))
    for _, [_, *files], head, [_, first], matrix in stored:
        _, [_, start], [_, step], [_, *flows], [_, values], _ = matrix
        traffic = TrafficMatrix(
            pd.Timestamp(start),
            pd.Timedelta(step),
            tuple(Flow(origin, destination) for _, origin, destination in flows),
            arrays[values],
        )
        total = float(np.nansum(traffic.values, dtype=float))
        share = Share(_owner(store, files), head.encode("latin-1"), pd.Timestamp(first), total)
        shares.add(share, traffic)


def _owner(store: Store, files: list[str]) -> str:
    """A share could be the sum of several files. Those are read again, and then replace it."""
    if len(files) > 1:
        store.sql_many("DELETE FROM files WHERE path = ?", ([os.fsencode(name)] for name in files))
    return next((name for name in files if Path(name).exists()), files[0])


def _move_ledger(store: Store) -> None:
    [_, [_, *watched], old_until, _], _ = _cached(store, "files")
    ledger = Ledger(store)
    recent = zip(watched[::2], watched[1::2], strict=True)
    for path, [_, modified, size] in sorted(recent, key=lambda pair: pair[1]):
        ledger.note(path, Entry(Stamp(modified, size)))
    old = {}
    for folder, names in json.loads(zlib.decompress(store.cached("old") or b"")).items():
        for path in (Path(folder, name) for name in names.split("/")):
            with suppress(OSError):
                if (found := path.stat()).st_mtime <= old_until:  # else it has changed since
                    old[str(path)] = Stamp(found.st_mtime, found.st_size)
    ledger.retire(old)


def _cached(store: Store, name: str) -> tuple[Any, dict[str, Any]]:
    """Version 1 kept its ledger and shares in the cache. If damaged, the files are read again.

    A value is an .npz file whose array `tree` holds JSON. An object in that is a list: the name
    of its type, and then its fields in order.
    """
    with np.load(io.BytesIO(store.cached(name) or b""), allow_pickle=False) as packed:
        arrays = dict(packed)
    _, tree = json.loads(arrays["tree"].tobytes())
    return tree, arrays
