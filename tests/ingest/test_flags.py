"""A reading flag is followed, or it gets a warning."""

import json
import re
from dataclasses import fields

import pandas as pd
import pytest

import tmanom
from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions

WIDE = "time,A->B,B->A\n2026-03-14 09:00,1,2\n2026-03-14 09:05,3,4\n"
LONG = "time,from,to,value\n2026-03-14 09:00,A,B,1\n2026-03-14 09:05,A,B,3\n"
TOTEM = (
    "<TrafficMatrixFile><info><date>2026-03-14T09:00:00</date><duration>300</duration></info>"
    '<IntraTM><src id="A"><dst id="B">1</dst></src></IntraTM></TrafficMatrixFile>'
)
RECORD = {"time_flow_start_ns": 1773478800 * 10**9, "bytes": 5, "sampling_rate": 1}
GOFLOW2 = json.dumps(RECORD | {"sampler_address": "192.0.2.1", "bgp_next_hop": "192.0.2.2"}) + "\n"
PARQUET = pd.DataFrame({"A->B": 1.0}, pd.date_range("2026-03-14", periods=2, freq="5min", tz="UTC"))
SOURCES = {
    "wide": WIDE.encode(),
    "long": LONG.encode(),
    "totem": TOTEM.encode(),
    "goflow2": GOFLOW2.encode(),
    "parquet": PARQUET.to_parquet(),
}


def unused(text):
    return set(re.findall(r"--([\w-]+) is not used", text))


@pytest.mark.parametrize("kind", SOURCES)
def test_flags_for_other_sources_are_named_with_their_purpose(read, caplog, kind):
    read(SOURCES[kind], step="5min")
    assert not caplog.text
    others = {"start": "2020-01-01", "node_names": "X,Y", "span": "1d", "table": "flows"}
    read(SOURCES[kind], step="5min", abilene_estimate="simple-gravity", date_order="dmy", **others)
    flags = {"start", "node-names", "span", "table", "abilene-estimate"}
    assert unused(caplog.text) == flags
    assert "a matrix that has no header" in caplog.text


def test_a_canonical_file_uses_no_flag_but_step(tmp_path, caplog, cli):
    path = tmp_path / "t.parquet"
    (tmp_path / "t.csv").write_text(WIDE)
    cli("convert", tmp_path / "t.csv", "-o", path)
    texts = {each.name: "1" for each in fields(ReadOptions) if each.type == str | None}
    del texts["packets"], texts["flow_counts"]  # sources of their own
    given = texts | {"unit": "Mb/s", "step": "10min", "encoding": "cp1252", "counters": True}
    tmanom.read(path, **given)
    assert unused(caplog.text) == {name.replace("_", "-") for name in given} - {"step", "encoding"}


def test_a_flag_that_one_of_the_sources_uses_is_used(read, caplog):
    read(WIDE, "1 2 3 4\n", start="2026-03-14T09:10", step="5min", node_names="A,B", unit="kb/s")
    assert not unused(caplog.text)


def test_flags_for_the_other_files_of_a_command_are_used(tmp_path, cli):
    (tmp_path / "t").write_bytes(SOURCES["parquet"])
    (tmp_path / "links").write_text("A,B,1\n")
    (tmp_path / "loads").write_text(
        "time;A->B;B->A\n14/03/2026 00:00;1,5;0\n14/03/2026 00:05;1,5;0\n"
    )
    flags = ["--link-loads", tmp_path / "loads", "--date-order", "dmy", "--decimal", "comma"]
    assert cli("inspect", tmp_path / "t", "--routing", tmp_path / "links", *flags).err == ""
    run = cli("inspect", tmp_path / "t", *flags)
    assert unused(run.err) == {"link-loads"}


def test_one_encoding_holds_for_every_text_file(tmp_path, cli):
    traffic = WIDE.replace("A", "Z\xfcrich").replace("B", "Gen\xe8ve")
    texts = {"t": traffic, "links": "Z\xfcrich,Gen\xe8ve,1\n", "records": GOFLOW2}
    for name, text in (texts | {"nodes": "192.0.2.1,Z\xfcrich\n192.0.2.2,Gen\xe8ve\n"}).items():
        (tmp_path / name).write_text(text, encoding="cp1252")
    for source in (["t"], ["records", "--node-map", tmp_path / "nodes"]):
        command = ["inspect", tmp_path / source[0], *source[1:], "--format", "json"]
        command += ["--routing", tmp_path / "links", "--link-loads", tmp_path / "t"]
        assert "--encoding cp1252" in cli(*command).err
        run = cli(*command, "--encoding", "Windows-1252")
        assert (json.loads(run.out)["nodes"], run.err) == (["Gen\xe8ve", "Z\xfcrich"], "")


def test_a_byte_order_mark_comes_before_the_flag(read):
    text = WIDE.replace("A", "\xc5").encode("utf-8-sig")
    assert read(text, encoding="cp1252").nodes == ("B", "\xc5")


@pytest.mark.parametrize("name", ["ansi-ish", "base64", "idna"])
def test_what_is_no_encoding(read, name):
    with pytest.raises(UsageError, match="--encoding"):
        read(WIDE, encoding=name)
