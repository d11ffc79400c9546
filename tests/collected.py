"""Shorthand for the tests of flow records and servers."""

import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from services import serving

from tmanom.ingest.context import Context
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_bits, read_traffic

MIDNIGHT = 1_767_225_600  # 2026-01-01T00:00Z
PMACCT = "PEER_SRC_IP,PEER_DST_IP,SAMPLING_RATE,TIMESTAMP_START,TIMESTAMP_END,PACKETS,BYTES"


def read(*sources, **options):
    return read_traffic(sources, ReadOptions(**options))


def read_whole(*sources, **options):
    """As `detect` reads."""
    return read_traffic(sources, ReadOptions(**options), whole_bins=True)


def read_in_tick(*sources, now=None, since=None, **options):
    """The traffic, or None if there is none, and the pieces that a tick would leave out."""
    now = now or pd.Timestamp.now("UTC")
    context = Context(ReadOptions(**options), is_strict=False, now=now, since=since)
    try:
        traffic = read_bits(sources, context)
    except NoRowsError:
        traffic = None
    return traffic, list(context.report.rejects)


def write(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def pmacct(path, *records):
    """A record is (exporter, next hop, sampling rate, start, end, bytes), timed from MIDNIGHT."""
    rows = (
        f"{exporter},{hop},{rate},{MIDNIGHT + start},{MIDNIGHT + end},1,{size}"
        for exporter, hop, rate, start, end, size in records
    )
    return write(path, PMACCT, *rows)


def bytes_of(traffic):
    """The whole bytes in each bin, by flow. A missing cell is None."""
    sizes = traffic.values.astype(float) * traffic.step.total_seconds() / 8
    return {
        str(flow): [None if np.isnan(size) else round(size) for size in column]
        for flow, column in zip(traffic.flows, sizes.T, strict=True)
    }


def assert_same(traffic, expected, rtol=1e-6):
    assert (traffic.start, traffic.step) == (expected.start, expected.step)
    assert traffic.flows == expected.flows
    np.testing.assert_allclose(traffic.values, expected.values, rtol=rtol)


def spread_by_second(records, bins, step=300):
    """An independent sum of (flow, start, end, bytes): a second at a time."""
    seconds = {flow: np.zeros(bins * step) for flow, *_ in records}
    for flow, start, end, size in records:
        seconds[flow][start : max(end, start + 1)] += size / max(end - start, 1)
    return {flow: sizes.reshape(bins, step).sum(axis=1) for flow, sizes in seconds.items()}


def assert_same_events(cli, traffic, folder, *server):
    """`detect` finds events in `traffic` as Parquet, and the same ones on the server."""
    traffic.to_frame().reset_index().to_parquet(folder / "traffic.parquet")

    def events(*source):
        run = cli("detect", *source, "--format", "json")
        assert run.status == 0, run.err
        return [
            (event["start"], event["end"], event["kind"], event["flows"][0]["origin"])
            for event in json.loads(run.out)["events"]
        ]

    expected = events(folder / "traffic.parquet")
    assert expected
    assert events(*server) == expected


@contextmanager
def current_clickhouse():
    """Yield the address and session of chdb, ClickHouse's own engine, at Akvorado's path."""
    chdb = pytest.importorskip("chdb.session")

    def answer(request):
        if not request.path.startswith("/clickhouse/?"):
            return 404, "no such page"
        try:
            return 200, session.query(request.params["query"][0]).bytes().decode()
        except RuntimeError as error:
            return 500, str(error)

    with chdb.Session() as session, serving(answer) as address:
        yield f"{address}/clickhouse", session
