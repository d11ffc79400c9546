"""What the engine remembers is stored without loss, and can be made again from the journal."""

import dataclasses

import msgspec
import numpy as np
import pandas as pd
import pytest
from ticking import FIRST, STEP, traffic

from tmanom.events.memory import Memory
from tmanom.monitor.state import records

HOUR = pd.Timedelta(hours=1)
BACK = FIRST + 5 * HOUR


def _outage(frame, rows):
    frame.loc[rows, frame.columns.str.contains("pop03")] = 0


def _flood(frame, rows):
    frame.loc[rows, frame.columns.str.endswith("pop04")] += 1e9


def _shift(frame, rows):
    left = frame.columns[frame.columns.str.endswith("pop01")]
    moved = 0.7 * frame.loc[rows, left].to_numpy()
    frame.loc[rows, left] -= moved
    frame.loc[rows, left.str.replace("->pop01", "->pop05")] += moved


def _silence(frame, rows):
    frame.loc[rows, frame.columns.str.startswith("pop02")] = np.nan


def _with(noc, *incidents):
    """Tick to the middle of those incidents, after a spike that has come and gone."""
    frame = traffic()
    for incident in incidents:
        incident(frame, slice(FIRST + 3 * HOUR, BACK - STEP))
    noc.save(frame)
    noc.flags = ["--min-size", "5%"]
    noc.ticks(FIRST, FIRST + 4 * HOUR, every=4 * HOUR)


def _plain(value):
    """In a form that compares by type and value."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return type(value), _plain({name: getattr(value, name) for name in names})
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [_plain(part) for part in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value


@pytest.fixture
def remembered(noc, monkeypatch):
    kept, pack = [], records.pack
    monkeypatch.setattr(records, "pack", lambda *given: kept.append(given[0]) or pack(*given))
    _with(noc, _shift, _silence, _flood)
    return [live for live in kept if isinstance(live, Memory)][-1]


def test_the_memory_comes_back_as_it_was(remembered):
    assert len(remembered.tracks) >= 3 and remembered.spells
    content = records.pack(remembered, records.Memory)
    assert _plain(records.unpack(content, Memory, records.Memory)) == _plain(remembered)

    with pytest.raises(msgspec.DecodeError):
        records.unpack(content.replace(b"<f8", b"|O8"), Memory, records.Memory)
    with pytest.raises(msgspec.DecodeError):
        records.unpack(content[:-9], Memory, records.Memory)


@pytest.mark.parametrize("incident", [_outage, _flood, _shift, _silence])
def test_an_event_goes_on_from_its_record_alone(noc, incident):
    _with(noc, incident)
    keys = [event["id"] for event in noc.listed("--status")["events"]]
    noc.sql("DELETE FROM tracker")  # as an upgrade does
    assert keys and noc.tick(BACK) == []
    told = [
        (notice["id"], notice["outcome"], notice["end"]) for notice in noc.tick(BACK + 3 * HOUR)
    ]
    assert told == [(key, "recovered", BACK.isoformat()) for key in keys]
