"""The search, asked directly: six bins before against three during, at site 0."""

import json
import re
import socket
from functools import partial
from ipaddress import IPv6Address, ip_address, ip_network
from pathlib import Path
from types import SimpleNamespace

import attacks
import duckdb
import pandas as pd
import pytest
import services
from attacks import ACK, BUSY, ESTABLISHED, NTP, SYN, VICTIM, added, as_nfdump, timed, usual
from collected import MIDNIGHT, write
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tmanom import web
from tmanom.causes import dialects
from tmanom.causes.inquiry import Inquiry
from tmanom.causes.question import Question, Rates
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions

BEFORE, DURING = range(6), range(6, 9)
PAST, NOW = usual(BEFORE), usual(DURING)
SITE = "192.0.2.101"


def ask(source, *, measure="bits", sign=1, place=(None, SITE), rates=(0, 0), **options):
    question = Question(
        place=(place,),
        measure=measure,
        sign=sign,
        step_seconds=300,
        before=((MIDNIGHT, MIDNIGHT + 1800),),
        during=((MIDNIGHT + 1800, MIDNIGHT + 2700),),
        rates=Rates(*rates),
    )
    is_server = isinstance(source, str)
    paths = [] if is_server else sorted(source.glob("*.csv")) if source.is_dir() else [source]
    files = dict.fromkeys(map(Document.of, paths), (MIDNIGHT, MIDNIGHT + 2700))
    inquiry = Inquiry({"": question}, files, [source] * is_server, ReadOptions(**options))
    return dict(inquiry.causes())[""]


@pytest.fixture
def cause(tmp_path):
    def find(*during, **question):
        as_nfdump(timed(PAST, *during)).to_csv(tmp_path / "flows.csv", index=False)
        return ask(tmp_path / "flows.csv", **question)

    return find


def told(cause):
    return [(own.match, own.pattern) for own in cause.contributors]


def any_port(number):
    return 1024 + number % 60_000


def within(prefix):
    network = ip_network(prefix)
    return lambda number: str(network[number * 2654435761**3 % network.num_addresses])


def test_a_reflection_has_its_rates_and_says_what_else_it_matches(cause):
    found = cause(NOW, added(DURING, dst=BUSY))
    [own] = found.contributors
    assert (own.match, own.pattern) == (NTP | {"dst_addr": BUSY}, "NTP reflection")
    assert own.filter == f"proto udp and src port 123 and dst ip {BUSY}"
    records = timed(PAST, NOW, added(DURING, dst=BUSY))
    matched = records.query("proto == 17 and src_port == 123 and dst == @BUSY")
    before, during = matched[matched["bin"] < 6], matched[matched["bin"] >= 6]
    assert [own.before, own.usual_bps] == pytest.approx([before["bytes"].sum() * 8 / 1800] * 2)
    assert own.during == pytest.approx(during["bytes"].sum() * 8 / 900)
    assert own.usual_share == pytest.approx(before["bytes"].sum() / PAST["bytes"].sum())
    assert (own.sources, own.destinations) == (during["src"].nunique(), 1)
    assert own.share > 0.95
    assert found.text.endswith(f"from {own.sources} sources: likely NTP reflection.")


ONE = {"src": "198.18.7.7", "src_as": 64501}
FROM_ONE = {"src_addr": "198.18.7.7", "src_as": 64501}
BARE = {"proto": 6, "src_port": any_port, "flags": SYN, "size": 60, "share": 0.2}
TCP_SYN = {"proto": "tcp", "tcp_flags": "S"}
RISES = {
    "SYN flood": (
        {**BARE, "dst": BUSY, "dst_port": 443},
        {**TCP_SYN, "dst_addr": BUSY, "dst_port": 443},
    ),
    "ACK flood": ({**BARE, "flags": ACK}, {"proto": "tcp", "tcp_flags": "A", "dst_addr": VICTIM}),
    "ICMP flood": ({"proto": 1, "src_port": 0}, {"proto": "icmp", "dst_addr": VICTIM}),
    "fragment flood": ({"src_port": 0}, NTP | {"src_port": 0}),
    "scan": (
        {**BARE, **ONE, "dst": within("100.64.2.0/23"), "dst_port": 22},
        {**TCP_SYN, **FROM_ONE, "dst_addr": "100.64.2.0/23", "dst_port": 22},
    ),
    "single transfer": (
        {**ONE, "count": 2, "proto": 6, "src_port": 873, "flags": ESTABLISHED, "size": 1450},
        {"proto": "tcp", **FROM_ONE, "src_port": 873, "dst_addr": VICTIM},
    ),
}


@pytest.mark.parametrize("pattern", RISES)
def test_patterns(cause, pattern):
    fields, match = RISES[pattern]
    assert told(cause(NOW, added(DURING, **fields), measure="packets")) == [(match, pattern)]


@pytest.mark.parametrize(
    "prefix", ["100.64.1.0/24", "100.64.1.64/26", "2001:db8:5::/48", "fd00:0:0:100::/56"]
)
def test_carpet_bombing_names_the_prefix(cause, prefix):
    found = cause(NOW, added(DURING, dst=within(prefix)))
    assert told(found) == [(NTP | {"dst_addr": prefix}, "carpet bombing (NTP reflection)")]


@pytest.mark.parametrize(
    "written", ["2001:db8::7", "2001:0DB8:1:2:3:4:5:6", "fd00:1::a:0:1", "::ffff:100.64.1.77"]
)
def test_every_spelling_of_an_address(cause, written):
    address = ip_address(written)
    [own] = cause(NOW, added(DURING, dst=written)).contributors
    assert own.match["dst_addr"] == str(address.ipv4_mapped or address)


def test_two_vectors_are_two_contributors_also_at_a_quiet_address(cause):
    found = cause(NOW, added(DURING, 1), added(DURING, 2, 61, src_port=53))
    assert [own.match for own in found.contributors] == [NTP | {"src_port": 53}, NTP]
    assert [own.share for own in found.contributors] == pytest.approx([2 / 3, 1 / 3], abs=0.04)


def test_a_few_hosts_are_not_taken_for_their_prefix(cause):
    found = cause(NOW, added(DURING, 1.2), added(DURING, 1, 61, dst="100.64.1.90"))
    assert [own.match["dst_addr"] for own in found.contributors] == [VICTIM, "100.64.1.90"]


def test_a_flood_that_dwarfs_its_place(cause):
    assert told(cause(NOW, added(DURING, 500))) == [(NTP, "NTP reflection")]


def test_a_source_network_that_went_away(cause):
    found = cause(NOW[NOW["src_as"] != 64500], sign=-1, place=(None, None))
    assert told(found) == [({"src_addr": "198.18.0.0/22", "src_as": 64500}, None)]
    assert "of the fall is traffic from 198.18.0.0/22 (AS64500)." in found.text


def test_a_customer_that_went_away(cause):
    assert told(cause(NOW[NOW["dst"] != BUSY], sign=-1)) == [({"dst_addr": BUSY}, None)]


def test_a_dark_site_is_named_by_its_prefix_but_a_dark_router_is_not(cause):
    assert told(cause(NOW[NOW["site"] == 1], sign=-1)) == [({"dst_addr": "100.64.0.0/22"}, None)]
    assert not cause(NOW[NOW["router"] == 0], sign=-1, place=("192.0.2.2", None)).contributors


@pytest.mark.parametrize("factor", [0.1, 0.6, 1.3, 2, 50])
@pytest.mark.parametrize("place", [(None, None), (None, SITE)])
def test_an_even_change_names_nobody(cause, factor, place):
    scaled = NOW.assign(bytes=(NOW["bytes"] * factor).astype(int))
    found = cause(scaled, sign=1 if factor > 1 else -1, place=place)
    assert found.text.startswith("Nothing stands out")
    assert not found.contributors


def test_spoofed_sources_beyond_the_sample_still_sum_exactly(cause):
    flood = added(DURING, count=12_000, src=within("0.0.0.0/0"), src_as=0)
    [own] = cause(NOW, flood).contributors
    assert (own.match, own.sources) == (NTP, flood["src"].nunique())
    assert own.during == pytest.approx(flood["bytes"].sum() * 8 / 900)


def test_an_interface_is_named_where_nothing_else_explains_the_fall(tmp_path):
    records = timed(PAST, NOW)
    table = as_nfdump(records).assign(input=records["dst_port"] % 3 + 1)
    is_lost = (table["input"] == 2) & (records["router"] == 0) & (records["bin"] >= 6)
    table[~is_lost].to_csv(tmp_path / "flows.csv", index=False)
    [own] = ask(tmp_path / "flows.csv", sign=-1, place=("192.0.2.1", None)).contributors
    assert own.filter == "router ip 192.0.2.1 and in if 2"


def test_sampling_and_where_apply(cause):
    other = added(DURING, 9, 61, src_port=53, src_as=65001)
    found = cause(NOW, added(DURING), other, sampling_rate=["100"], where=["srcAS!=65001"])
    [own] = found.contributors
    assert own.match == NTP
    assert own.during == pytest.approx(100 * 2 * attacks.SITE_BYTES * 8 / 300, rel=0.01)


def test_a_reply_is_turned_round(tmp_path):
    records = timed(PAST, NOW, added(DURING))
    table = pd.DataFrame(
        {"ts": records["start"], "proto": records["proto"], "orig_bytes": 0}
        | {"id.orig_h": records["dst"], "id.orig_p": records["dst_port"]}
        | {"id.resp_h": records["src"], "id.resp_p": records["src_port"]}
        | {"resp_bytes": records["bytes"]}
    )
    table.to_csv(tmp_path / "conn.csv", index=False)
    columns = {"origin_column": "id.orig_h", "destination_column": "id.resp_h"}
    nodes = write(tmp_path / "nodes.csv", "198.18.0.0/15,world", "100.64.0.0/10,us")
    found = ask(
        tmp_path / "conn.csv",
        place=("world", "us"),
        bytes_column="orig_bytes",
        node_map=nodes,
        **columns,
    )
    assert told(found) == [(NTP, "NTP reflection")]


COLLECTORS = {
    "goflow2": "time_flow_start_ns time_flow_end_ns sampler_address bgp_next_hop src_as proto "
    "src_addr src_port dst_addr dst_port tcp_flags packets bytes",
    "pmacct": "timestamp_start timestamp_end peer_ip_src peer_ip_dst as_src ip_proto ip_src "
    "port_src ip_dst port_dst tcp_flags packets bytes",
    "nfdump": "first last ip4_router bgp4_next_hop src_as proto src4_addr src_port dst6_addr "
    "dst_port tcp_flags in_packets in_bytes",
}


@pytest.mark.parametrize("collector", COLLECTORS)
def test_json_of_each_collector(tmp_path, collector):
    records = timed(PAST, NOW, added(DURING, **BARE, dst="2001:db8::7", dst_port=80))
    table = as_nfdump(records).assign(firstSeen=records["start"], lastSeen=records["end"])
    if collector != "nfdump":
        table = table.assign(
            flags=records["flags"], proto=table["proto"].map({6: "TCP", 17: "udp"})
        )
    rows = table.set_axis(COLLECTORS[collector].split(), axis=1).to_dict("records")
    indent = 1 if collector == "nfdump" else None
    path = write(tmp_path / "flows.json", *(json.dumps(row, indent=indent) for row in rows))
    match = {**TCP_SYN, "dst_addr": "2001:db8::7", "dst_port": 80}
    assert told(ask(path, measure="packets")) == [(match, "SYN flood")]


@pytest.mark.slow
def test_the_recipe_for_pmacct_exports_enough(tmp_path):
    docs = (Path(__file__).parents[2] / "docs/guide/connect-a-collector.md").read_text()
    recipe = re.search(r"(?s)## pmacct\s+```\n(.*?)```", docs)[1]
    recipe = recipe.replace("/var/lib/traffic", str(tmp_path)).replace("_time: 300", "_time: 1")
    port = services.free_port(socket.SOCK_DGRAM)
    write(
        tmp_path / "nfacctd.conf", f"nfacctd_ip: {services.HOST}", f"nfacctd_port: {port}", recipe
    )
    records = timed(PAST, NOW, added(DURING, **BARE, dst_port=443))

    def rows():
        return sum(path.read_text().count("127.0.0.") for path in tmp_path.glob("*.csv"))

    is_ready = partial(services.nfacctd_is_ready, tmp_path, port)
    with services.running("nfacctd", ["-f", "nfacctd.conf"], tmp_path, is_ready):
        attacks.send(records, port)
        services.wait_until(lambda: rows() >= 0.99 * len(records), lambda: f"{rows()} rows came")
    match = {**TCP_SYN, "dst_addr": VICTIM, "dst_port": 443}
    assert told(ask(tmp_path, measure="packets", place=(None, "10.0.0.1"))) == [
        (match, "SYN flood")
    ]


@pytest.mark.parametrize(("count", "is_named"), [(2, False), (20, True)])
def test_a_prefix_is_named_only_for_more_records_than_chance_gives(cause, count, is_named):
    ordinary = {"proto": 6, "src_port": 443, "flags": ESTABLISHED, "size": 1300}
    rise = added(DURING, 0.6, count, dst=lambda n: f"100.64.2.{n % 64}", **ordinary)
    prefixes = [own.match.get("dst_addr", "") for own in cause(NOW, rise).contributors]
    assert any("/" in prefix for prefix in prefixes) == is_named


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.ip_addresses(), st.integers(0, 255))
@pytest.mark.slow
def test_addresses_are_read_as_the_standard_library_reads_them(address, blanked):
    if address.version == 6:
        groups = (0xFFFF << 16 * group for group in range(8) if blanked >> group & 1)
        address = IPv6Address(int(address) & ~sum(groups))
        assume(address.ipv4_mapped is None)
    select = SimpleNamespace(text=lambda _: "$1")
    query = f"SELECT {', '.join(dialects.DuckDB().address(select, 'address'))}"
    expected = divmod(int(address), 1 << 64) if address.version == 6 else (int(address), 0)
    with duckdb.connect() as database:
        database.execute(dialects.DUCKDB_MACROS)
        for text in (str(address), address.exploded.upper()):
            assert database.execute(query, [text]).fetchone() == expected
        assert database.execute(query, [f"{address}x"]).fetchone()[1] == 0


def test_it_says_why_it_cannot_tell(tmp_path, cause, caplog):
    assert "records of that time are gone" in cause(NOW, added(DURING), rates=(1e9, 1e9)).text
    table = as_nfdump(timed(PAST, NOW, added(DURING)))
    table.iloc[:, [0, 1, 2, 3, -2, -1]].to_csv(tmp_path / "sums.csv", index=False)
    assert "hold no addresses" in ask(tmp_path / "sums.csv").text
    with services.serving(lambda _: (500, "out of memory")) as address:
        assert ask(address, preset="akvorado").text.endswith("search of the records failed.")


@pytest.mark.slow
def test_clickhouse_agrees_with_duckdb_and_sends_only_sums(akvorado, cause, monkeypatch):
    parts = NOW, added(DURING, 2, 500), added(DURING, 1, 61, src_port=53, dst="2001:db8::7")
    akvorado.store(timed(PAST, *parts))
    rows, call = [], web.call

    def counting(*arguments, **options):
        reply = call(*arguments, **options)
        rows.append(reply.content.count(b"\n"))
        return reply

    monkeypatch.setattr(web, "call", counting)
    found, expected = ask(akvorado.url, place=(None, "site0"), preset="akvorado"), cause(*parts)
    assert told(found) == told(expected)
    assert told(found)[1][0]["dst_addr"] == "2001:db8::7"
    for own, other in zip(found.contributors, expected.contributors, strict=True):
        figures = [(one.share, one.during, one.sources) for one in (own, other)]
        assert figures[0] == pytest.approx(figures[1], rel=0.01)
    assert max(rows) < 200

    akvorado.execute("TRUNCATE TABLE flows")  # as its time to live does
    assert "are gone" in ask(akvorado.url, place=(None, "site0"), preset="akvorado").text
