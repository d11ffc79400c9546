import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from tmanom.monitor.codec import Record, Schema
from tmanom.monitor.stored_names import TRACKER
from tmanom.traffic.matrix import Flow


class Before(NamedTuple):
    size: float
    gone: str


@dataclasses.dataclass
class After:
    added: int = 7
    renamed: float = 0.0


OLD = Schema(1, (Record("thing", f"{__name__}:Before", "size gone"),))


@pytest.mark.parametrize("record", TRACKER.records, ids=lambda each: each.name)
def test_a_class_and_its_stored_names_agree(record):
    kind = record.kind
    assert record.place == f"{kind.__module__}:{kind.__name__}"
    fields = getattr(kind, "_fields", None) or [each.name for each in dataclasses.fields(kind)]
    assert sorted(record.attributes.values()) == sorted(fields), "see monitor/stored_names.py"


def test_no_name_is_taken_twice():
    names = [each.name for each in TRACKER.records]
    names += ["array", "scalar", "time", "duration", "list", "tuple", "dict", "table"]
    assert len(set(names)) == len(names)


def test_types_are_kept():
    times = pd.Timestamp("2026-01-07 22:00", tz="UTC"), pd.Timedelta("5min")
    tree = {"a": [Before(1.5, "x"), (np.float32(0.1), None, *times)], 2: np.array([np.inf])}
    assert repr(OLD.decode(OLD.encode(tree))) == repr(tree)


def test_flows_that_recur_are_stored_once():
    flows = tuple(Flow(f"R{number}", "any") for number in range(500))
    tree = [flows, flows[:2], (*flows,), (("a", "b"),), ()]
    assert repr(TRACKER.decode(TRACKER.encode(tree))) == repr(tree)
    assert len(TRACKER.encode(tree)) < 1.1 * len(TRACKER.encode(flows))


def test_code_may_be_renamed_and_gain_or_lose_a_field():
    new = Schema(1, (Record("thing", f"{__name__}:After", "added size=renamed"),))
    assert new.decode(OLD.encode(Before(1.5, "x"))) == After(7, 1.5)


def test_only_declared_records_of_this_version_are_built():
    packed = OLD.encode(Before(1.5, "x"))
    assert Schema(2, OLD.records).decode(packed) is None
    assert Schema(1, ()).decode(packed) is None
    assert OLD.decode(packed[:-9]) is None
    with pytest.raises(TypeError, match="not declared"):
        OLD.encode(After())
