"""The JSON of goflow2, nfdump and pmacct, and the outputs of nfdump that cannot be summed."""

import json

import pytest
from collected import MIDNIGHT, bytes_of, read, write

from tmanom.errors import InputError

V1 = {"SamplerAddress": "A", "BgpNextHop": [10, 0, 0, 1], "Bytes": 3750, "SamplingRate": 1}
SFLOW = V1 | {"TimeFlowStart": MIDNIGHT + 9, "TimeFlowEnd": MIDNIGHT + 9}
SFLOW |= {"TimeFlowStartMs": 0, "TimeFlowEndMs": 0}
NETFLOW = SFLOW | {"TimeFlowStartMs": MIDNIGHT * 1000, "TimeFlowEndMs": (MIDNIGHT + 600) * 1000}
NFDUMP = {"type": "FLOW", "export_sysid": 1, "in_bytes": 5, "ip4_router": "192.0.2.1"}
NFDUMP |= {"first": "2026-01-01T00:00:10.000", "last": "2026-01-01T00:00:20.000"}


@pytest.mark.parametrize(
    ("records", "sizes"),
    [([SFLOW], [3750]), ([*[SFLOW] * 60, NETFLOW], [60 * 3750 + 1875, 1875])],
)
def test_goflow2_v1_has_no_milliseconds_for_sflow(tmp_path, records, sizes):
    path = write(tmp_path / "flows", *map(json.dumps, records))
    assert bytes_of(read(path)) == {"A->10.0.0.1": sizes}


@pytest.mark.parametrize("place", [0, 4, 70])
def test_glued_records_are_all_read(tmp_path, caplog, place):
    lines = [json.dumps(SFLOW)] * 70
    lines.insert(place, f"{lines[0] * 3}\n\n")
    assert bytes_of(read(write(tmp_path / "flows", *lines))) == {"A->10.0.0.1": [73 * 3750]}
    assert not caplog.text


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda records: json.dumps(records, indent=1).replace("\n", "\r"),
        lambda records: json.dumps(records, indent=2, separators=(",", " : ")),
        lambda records: "\n".join(map(json.dumps, records)),
        lambda records: "\n".join([json.dumps(records[:9], indent=1), json.dumps(records[9:])]),
    ],
)
def test_nfdump_writes_only_the_keys_that_a_record_has(tmp_path, save):
    records = [NFDUMP | {"bgp4_next_hop": "192.0.2.2"}] * 60 + [NFDUMP | {"bgp6_next_hop": "::2"}]
    assert bytes_of(read(write(tmp_path / "flows.json", save(records)))) == {
        "192.0.2.1->192.0.2.2": [300],
        "192.0.2.1->::2": [5],
    }


def test_pmacct_under_a_comment(tmp_path, caplog):
    record = {"peer_ip_src": "A", "peer_ip_dst": "B", "stamp_inserted": str(MIDNIGHT), "bytes": 5}
    path = write(tmp_path / "tm.json", "# nfacctd, one record a line", json.dumps(record))
    assert bytes_of(read(path)) == {"A->B": [5]} and "WARNING" not in caplog.text


@pytest.mark.parametrize("name", ["quiet.csv", "aggregate.txt"])
def test_other_outputs_of_nfdump_give_the_command(shared, name):
    with pytest.raises(InputError, match="nfdump -R FOLDER -o csv"):
        read(shared / "cases/nfdump-other-outputs" / name)


@pytest.mark.parametrize(
    "case", ["other-outputs/input.json", "zero-times/input.csv", "zero-times/text-times.csv"]
)
def test_cases_of_nfdump(shared, cli, tmp_path, case):
    source = shared / f"cases/nfdump-{case}"
    cli("convert", source, "--node-map", source.with_name("nodes.csv"), "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == source.with_name("expected.csv").read_text()
