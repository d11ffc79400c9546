"""Inputs that fuzzing has found. Each gives a result or an `InputError`."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tmanom.errors import InputError

TIMES = pd.date_range("2026-03-14", periods=2, freq="5min", tz="UTC")


def parquet(columns, **metadata):
    pq.write_table(pa.table(columns).replace_schema_metadata(metadata), saved := io.BytesIO())
    return saved.getvalue()


def npy():
    np.save(saved := io.BytesIO(), np.ones((3, 4)))
    return saved.getvalue()


WIDE = {"time": TIMES, "a->b": [1.0, 2.0]}
LONG = {"time": TIMES, "from": ["a", "a"], "to": ["b", "b"], "value": [1, 2]}
NOT_TEXT = pa.array([b"\xff", b"a"]).view(pa.string())
FAR = pa.array([0, 2**62], pa.timestamp("us", "UTC"))
CASES = {
    "an open bracket in an array's header": (npy().replace(b"}", b"("), "not a whole array"),
    "pandas's metadata is no JSON": (parquet(LONG, pandas="{"), "damaged"),
    "pandas's metadata lacks a key": (parquet(LONG, pandas="{}"), "damaged"),
    "a column's name is not text": (parquet(WIDE).replace(b"a->b", b"\xc5->b"), "damaged"),
    "a step of 0": (parquet(WIDE, tmanom='{"version": 1, "step_seconds": 0}'), "damaged"),
    "a time of a far year": (parquet(WIDE | {"time": FAR}), "row 2"),
    "a cell is not text": (parquet(LONG | {"from": NOT_TEXT}), "damaged"),
    "a heading of many dashes": ("a-" * 20_000 + "a\n1\n", "names a flow"),
    "a heading of many words": ("time,from,to," + "a " * 20_000 + "a\n", "no rows"),
    "a number past float32": ("1e39" + " 1" * 719, "infinite"),
    "two arrows": ("a->b->\n1\n2\n", "names a flow"),
    "a long run of comments": ("# \n" * 300 + "x", "no rows"),
    "only an indented comment": (" # 1 2\n", "no rows"),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_damaged_file_gets_a_message(read, case):
    content, message = CASES[case]
    with pytest.raises(InputError, match=message):
        read(content, start="2026-03-14", step="5min")
