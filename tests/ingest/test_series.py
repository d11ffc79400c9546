"""--series: columns or keys with plain names."""

import json

import numpy as np
import pandas as pd
import pytest
from collected import MIDNIGHT, bytes_of, write

import tmanom
from tmanom.errors import InputError, UsageError

TIMES = ["2026-01-01 00:00", "2026-01-01 00:05"]
SIZES = {"Acme Ltd": [1, 2], "beta-net": [3, 4]}


def long(header, names=SIZES):
    rows = (
        f"{time},{name},{size}"
        for name, sizes in zip(names, SIZES.values(), strict=True)
        for time, size in zip(TIMES, sizes, strict=True)
    )
    return "\n".join([header, *rows, ""])


def reply(*labels):
    result = [
        {"metric": own, "values": [[MIDNIGHT, str(first)], [MIDNIGHT + 300, str(second)]]}
        for own, (first, second) in zip(labels, SIZES.values(), strict=True)
    ]
    return json.dumps({"data": {"resultType": "matrix", "result": result}})


WIDE = f"time,Acme Ltd,beta-net\n{TIMES[0]},1,3\n{TIMES[1]},2,4\n"
FORMS = {
    "wide": (WIDE, {}),
    "totals": (f"time,Acme Ltd,beta-net,Total\n{TIMES[0]},1,3,4\n{TIMES[1]},2,4,6\n", {}),
    "remarks": (f"time,Acme Ltd,beta-net,note\n{TIMES[0]},1,3,calm\n{TIMES[1]},2,4,\n", {}),
    "long": (long("time,customer,bytes"), {}),
    "long, remarks": (long("time,customer,bytes,note").replace(",1\n", ",1,new\n"), {}),
    "long, named": (long("time,who,count"), {"origin_column": "who"}),
    "records": (long("time,who,octets"), {"origin_column": "who", "bytes_column": "octets"}),
    "one label": (reply(*({"job": "x", "customer": name} for name in SIZES)), {}),
    "two labels": (
        reply(*({"site": "a", "customer": name} for name in SIZES)),
        {"series_labels": "customer"},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_plain_names(read, form):
    text, options = FORMS[form]
    traffic = read(text, series=True, unit="bytes", **options)
    assert (traffic.network, bytes_of(traffic)) == ("series", SIZES)


def test_numbers_may_be_the_names(read):
    traffic = read(long("time,asn,bytes", [64500, 64501]), series=True)
    assert bytes_of(traffic) == {"64500": [1, 2], "64501": [3, 4]}


def test_records_are_summed_by_customer_through_the_node_map(read, tmp_path):
    customers = write(tmp_path / "map.csv", "192.0.2.0/25,Acme", "192.0.2.128/25,Beta")
    records = [(0, "192.0.2.1", 5), (10, "192.0.2.2", 6), (20, "192.0.2.200", 7)]
    rows = (
        f"{MIDNIGHT + at},{host},{size}" for at, host, size in [*records, (300, "192.0.2.1", 1)]
    )
    text = "\n".join(["time,dst_addr,bytes", *rows])
    flags = {"destination_column": "dst_addr", "bytes_column": "bytes", "node_map": customers}
    assert bytes_of(read(text, series=True, **flags)) == {"Acme": [11, 1], "Beta": [7, 0]}


def test_what_a_customer_sends_is_no_repeat_of_what_it_receives(read):
    text = f"time,customer,direction,bytes\n{TIMES[0]},A,ingress,1\n{TIMES[0]},A,egress,2\n"
    flags = {"origin_column": "customer", "bytes_column": "bytes"}
    assert bytes_of(read(text, series=True, **flags)) == {"A": [3]}


@pytest.mark.parametrize(
    "text", [WIDE.replace("beta-net", "Beta"), long("time,customer,bytes"), FORMS["one label"][0]]
)
def test_without_the_flag_the_error_names_it(read, text):
    with pytest.raises(InputError, match=r"--series\b(?!-)"):
        read(text)


def test_two_keys_are_refused_and_so_are_links(read):
    with pytest.raises(InputError, match="--origin-column"):
        read(f"time,site,customer,bytes\n{TIMES[0]},a,b,1\n", series=True)
    with pytest.raises(UsageError, match="no links"):
        read(WIDE, series=True, links=True)


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_converted_file_gives_the_same_series(cli, tmp_path, count, suffix):
    names = sorted(["a->b", "=1+1", *(f"customer {number}" for number in range(count - 2))])
    times = pd.date_range("2026-01-01", periods=30, freq="5min", tz="UTC", name="timestamp")
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 99, (30, count)), times, names)
    frame.to_parquet(source := tmp_path / "source.parquet")
    assert cli("convert", source, "--series", "-o", tmp_path / f"out{suffix}").status == 0
    found = tmanom.read(tmp_path / f"out{suffix}", series=suffix == ".csv")
    assert found.to_dict() == frame.to_dict()


def test_the_monitor_names_a_series_by_its_name(cli, tmp_path):
    frame, _ = tmanom.synth(nodes=3, days=4, step="30min", incidents=0)
    frame = frame[frame.sum().nlargest(5).index].set_axis(list("VWXYZ"), axis=1)
    frame.iloc[-3:, 1] *= 50
    frame.to_csv(source := tmp_path / "customers.csv")
    for now in (frame.index[-6], frame.index[-1] + pd.Timedelta("31min")):
        flags = ("--state", tmp_path / "state", "--now", now.isoformat(), "--format", "json")
        run = cli("monitor", source, "--series", *flags)
        assert run.status == 0, run.err
    assert "W" in [event["where"] for event in json.loads(run.out)["events"]]
