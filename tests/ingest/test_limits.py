"""Input past each stated limit is refused by a process that may not take much memory."""

import gzip
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from itertools import cycle

import pytest

pytestmark = pytest.mark.slow

CAP_BYTES = 768 << 20
CAPPED = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
from tmanom.cli.main import main
main()
"""
NOW = 1_773_446_400
DAY = 86_400
RECORDS = "PEER_SRC_IP,PEER_DST_IP,TIMESTAMP_START,TIMESTAMP_END,BYTES\n"


def wide(flows, times):
    header = "time" + "".join(f",a->{n}" for n in range(flows))
    return header + "".join(f"\n{time}" + ",1" * flows for time in times) + "\n"


def long(flows, times):
    rows = (f"{time},a,{n},1\n" for time in times for n in range(flows))
    return "time,origin,destination,value\n" + "".join(rows)


def records(flows, times):
    rows = zip(range(flows), cycle(times))
    return RECORDS + "".join(f"{n % 600},{n // 600},{time},{time},1\n" for n, time in rows)


def reply(flows, times):
    values = [[time, "1"] for time in times]
    result = [
        {"metric": {"origin": "a", "destination": str(n)}, "values": values} for n in range(flows)
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def gzipped(start, filler):
    """`start`, then 2 GiB of `filler`."""
    return gzip.compress(start) + gzip.compress(filler * ((1 << 20) // len(filler))) * 2048


def tarred():
    entry = tarfile.TarInfo("traffic.csv")
    entry.size = 2 << 30
    return gzipped(entry.tobuf(), b"0")


def zipped(files, mebibytes):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(files):
            archive.writestr(str(number), bytes(mebibytes << 20))
    return packed.getvalue()


def entities():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    return f'<!DOCTYPE network [<!ENTITY e0 "x">{levels}]><network>&e10;</network>'


def sndlib(nodes):
    demand = "<demand><source>{0}</source><target>{0}</target><demandValue>1</demandValue></demand>"
    demands = "".join(map(demand.format, range(nodes)))
    return f"<network><meta><time>20260314-0000</time></meta>{demands}</network>"


STRAY = (0, NOW, NOW + 300, NOW + 600)
SPARSE = (*range(NOW + 60, NOW + 800, 60), *range(NOW, NOW + 61 * DAY, 6 * DAY))
FAR = "1970-01-01 00:00:00 UTC lies"
CASES = {
    "flows, wide": (lambda: wide(250_001, [NOW]), "250,001 flows"),
    "flows, long": (lambda: long(250_001, [NOW]), "250,001 flows"),
    "flows, records": (lambda: records(250_001, [NOW]), "250,001 flows"),
    "flows, XML": (lambda: sndlib(20_000), "400,000,000 flows"),
    "bins": (
        lambda: wide(500, [NOW + n * 6 * DAY + k for n in range(6) for k in range(3)]),
        "2,592,003",
    ),
    "cells": (lambda: long(20_000, SPARSE), "86,401 bins of 20,000"),
    "cells, records": (
        lambda: records(20_000, range(NOW, NOW + 301 * DAY, DAY)),
        "1,500,000,000 cells",
    ),
    "1970, wide": (lambda: wide(200, STRAY), FAR),
    "1970, long": (lambda: long(200, STRAY), FAR),
    "gzip": (lambda: gzipped(b"time,a->b\n", b"2026-03-14," + b"0" * 999 + b"\n"), "200 times"),
    "gzip, short rows": (lambda: gzipped(b"time,a->b\n", b"2026-03-14,1\n"), "200 times"),
    "gzip, no header": (lambda: gzipped(b"", b"1000,1000,1000,1000\n"), "200 times"),
    "one line": (lambda: gzipped(b"", b"a"), "lines under 16 MiB"),
    "empty lines": (lambda: wide(9000, []) + "\n" * 1_000_000, "in empty lines"),
    "tar": (tarred, "200 times"),
    "zip": (lambda: zipped(1, 100), "200 times"),
    "XML entities": (entities, "DOCTYPE"),
    "XML bytes": (lambda: gzipped(b"<network>", b" "), "limit for XML"),
    "XML tags": (lambda: "<a>" * 2_000_001, "limit for XML"),
}


def refusal(*arguments):
    # Arrow's usual allocator reserves far more than it uses, and the cap counts that.
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    command = [sys.executable, "-c", CAPPED, "inspect", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert run.returncode == 1, run.stderr
    assert "Traceback" not in run.stderr
    return run.stderr.splitlines()[-1]


@pytest.mark.parametrize("case", CASES)
def test_traffic_past_a_limit(tmp_path, case):
    make, message = CASES[case]
    content = make()
    path = tmp_path / "traffic"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert message in refusal(path)


def test_a_sample_of_1970_is_left_out_since_no_user_can_correct_it(cli, tmp_path):
    (tmp_path / "reply").write_text(reply(200, STRAY))
    run = cli("inspect", tmp_path / "reply")
    assert run.status == 0
    assert FAR in run.err


def test_an_archive_of_too_many_files(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tmanom.ingest.files.archives.MAX_ARCHIVE_FILES", 10)
    (tmp_path / "traffic").write_bytes(zipped(11, 0))
    assert "over 10 files" in cli("inspect", tmp_path / "traffic").err


def test_a_topology_past_the_limit(tmp_path):
    (tmp_path / "traffic").write_text(wide(3, STRAY[1:]))
    (tmp_path / "links").write_text("".join(f"a,{n},1\n" for n in range(50_000)))
    assert "5,000 nodes" in refusal(tmp_path / "traffic", "--routing", tmp_path / "links")
