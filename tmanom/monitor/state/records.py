"""The stored forms of events, and of what the engine remembers between ticks.

An event is kept in its documented JSON form. For the rest, these records are the format. They are
checked on writing and on reading, so a field that changes in `events/` fails here until it is
declared. Give a new field a default.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

import msgspec
import pandas as pd

from tmanom.array_records import Array, array_of, to_record
from tmanom.events import event
from tmanom.monitor.state.store import Store

_Live = TypeVar("_Live")
_KEPT_TYPES = (bytes, datetime, timedelta)

Measure = Literal["bits", "packets", "flows"]
Flow = tuple[str, str]
Culprit = tuple[str, str, float | None, float | None]  # its ends, observed and expected
LinkLoad = tuple[str, str, float | None, float | None, float | None]  # likewise, and capacity
Rates = tuple[float, float, float, float | None, float | None]  # size, rates, sizes of a packet


class Record(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Place(Record):
    scope: str
    origin: str | None
    destination: str | None
    left: tuple[Place, ...]
    went: tuple[Place, ...]
    links: tuple[Flow, ...] = ()
    also: tuple[Place, ...] = ()


class Baseline(Record):
    week: Array
    level: float
    usual: float
    margin: float
    rare: float
    idle: float


class Side(Record):
    place: Place
    measure: Measure
    sign: int
    flows: tuple[Flow, ...]
    before: dict[Measure, Array]
    parts: Array
    baseline: Baseline
    is_whole: bool
    is_pooled: bool
    pause: int
    threshold: float | None
    critical_size: float | None
    repeat: tuple[float | None, datetime] | None  # the critical size until that time


class Peak(Record):
    time: datetime
    size_bps: float
    observed_bps: float | None
    expected_bps: float | None
    measure: Measure
    rates: Rates | None
    flows: tuple[Culprit, ...]
    links: tuple[LinkLoad, ...]
    factor: float | None
    change: float


class Inference(Record):
    shares: tuple[tuple[Flow, float, float], ...]  # a flow, its usual rate and its change
    usual: float
    size: float
    gain: float
    links: tuple[Flow, ...]
    before: Array
    weights: Array


class Residuals(Record):
    flows: tuple[Flow, ...]
    sums: Array
    bins: int
    sizes: list[float]


class Track(Record):
    id: str
    start: datetime
    end: datetime
    location: Place
    direction: str | None
    peak: Peak
    kind: str | None
    basis: str
    sides: tuple[Side, ...]
    extents: list[tuple[float, float]]  # the size and the rate of each side
    bins: int
    is_sudden: bool
    is_watched: bool
    touched: tuple[LinkLoad, ...]
    inference: Inference | None
    alternatives: tuple[Place, ...]
    carried: tuple[Culprit, ...]
    total: float
    repeats: int
    trigger: tuple[str, str, Place] | None  # its level, span and place
    peak_score: float
    residuals: Residuals | None
    verdict: tuple[bool, tuple[LinkLoad, ...], float] | None  # confirmed, by which links, its size
    share_left: float
    state: str
    gone_for: timedelta
    faint_for: timedelta
    flaps: int
    severe_for: timedelta
    severe_until: datetime | None
    critical_start: datetime | None
    critical_end: datetime | None
    paged_at: datetime | None
    eased_impact: float
    was_outage: bool
    by_person: bool
    last_seen: datetime | None


class Spell(Record):
    place: Place
    lead: Flow
    measure: Measure
    sign: int
    is_move: bool
    start: datetime
    end: datetime
    size: float
    has_gone: bool


class Memory(Record):
    since: datetime | None
    tracks: list[Track]
    spells: list[Spell]
    new_nodes: dict[str, datetime]
    link_tracks: list[Track]
    closed_before_loads: list[Track]
    loads_until: datetime | None


def pack(live: object, record: Any = Any) -> bytes:
    """As MessagePack, in the form of that `record`. What is only cached needs none."""
    plain = msgspec.to_builtins(live, builtin_types=_KEPT_TYPES, enc_hook=_to_plain)
    return msgspec.msgpack.encode(msgspec.convert(plain, record))


def unpack(content: bytes, live: type[_Live], record: Any = Any) -> _Live:
    """Raise `msgspec.DecodeError` if it is not such a record."""
    stored = msgspec.msgpack.decode(content, type=record)
    plain = msgspec.to_builtins(stored, builtin_types=_KEPT_TYPES)
    return msgspec.convert(plain, live, dec_hook=_from_plain)


def cached(store: Store, name: str, live: type[_Live]) -> _Live | None:
    """None if it is missing or damaged, so that the caller makes it anew."""
    try:
        return unpack(store.cached(name) or b"", live)
    except msgspec.DecodeError:
        return None


def _to_plain(value: object) -> object:
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime()
    if isinstance(value, pd.Timedelta):
        return value.to_pytimedelta()
    return to_record(value)


def _from_plain(kind: type, plain: Any) -> object:
    return kind(plain) if kind in (pd.Timestamp, pd.Timedelta) else array_of(plain).copy()


def event_of(record: dict[str, Any]) -> event.Event:
    """Raise `msgspec.ValidationError` if a field is missing or of another type."""
    rows = {
        "flows": [_row(flow, event.Culprit._fields) for flow in record.get("flows", ())],
        "links": [_row(link, event.LinkLoad._fields) for link in record.get("links", ())],
        "rates": record.get("rates") and _row(record["rates"], event.Rates._fields),
        "trigger": record.get("trigger") and _row(record["trigger"], event.Trigger._fields),
        "mark": record.get("mark") and _row(record["mark"], event.Marked._fields),
    }
    return msgspec.convert(record | rows, event.Event, dec_hook=lambda _, text: pd.Timestamp(text))


def _row(named: dict[str, Any], names: tuple[str, ...]) -> list[Any]:
    return [named.get(name) for name in names]
