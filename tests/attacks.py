"""Flow records of two routers and two sites, and incidents to add to them."""

from ipaddress import ip_address

import numpy as np
import pandas as pd
from collected import MIDNIGHT
from netflow import Record, export
from services import udp_backlog, wait_until

SOURCES, CUSTOMERS = int(ip_address("198.18.0.0")), int(ip_address("100.64.0.0"))
BUSY, VICTIM = "100.64.0.1", "100.64.1.77"
SYN, ACK, ESTABLISHED = 2, 16, 27
SITE_BYTES = 4e8  # in a bin
NTP = {"proto": "udp", "src_port": 123, "dst_addr": VICTIM}
_SERVICES = [(6, 443, ESTABLISHED, 1300)] * 5 + [(17, 443, 0, 1200)] * 2 + [(17, 123, 0, 76)]


def _dotted(numbers):
    return [str(ip_address(int(number))) for number in numbers]


def usual(bins, count=400, seed=0):
    """One source network and one customer are always the largest, by far."""
    rng, size = np.random.default_rng([seed, bins[0]]), len(bins) * count
    records = pd.DataFrame(_SERVICES, columns=["proto", "src_port", "flags", "size"])
    records = records.iloc[rng.integers(len(records), size=size)].reset_index(drop=True)
    network = np.where(rng.random(size) < 0.3, 0, rng.integers(16, size=size))
    customer = np.where(rng.random(size) < 0.2, 1, rng.integers(2048, size=size))
    weights = records["size"] * rng.uniform(0.5, 1.5, size) / 1100 / count
    return records.assign(
        bin=np.repeat(bins, count),
        src=_dotted(SOURCES + 1024 * network + rng.integers(1024, size=size)),
        dst=_dotted(CUSTOMERS + customer),
        dst_port=rng.integers(1024, 65536, size),
        src_as=64500 + network,
        router=network % 2,
        site=customer // 1024,
        bytes=(2 * SITE_BYTES * weights).astype(int),
    )


def added(bins, share=2.0, count=60, **fields):
    """So many times the usual traffic of site 0, to it. A field may be a function of a draw."""
    rng, size = np.random.default_rng([1, bins[0], count]), len(bins) * count
    network = rng.integers(16, size=size)
    columns = {
        "bin": np.repeat(bins, count),
        "src": _dotted(SOURCES + 1024 * network + rng.integers(1024, size=size)),
        "dst": VICTIM,
        "proto": 17,
        "src_port": 123,
        "flags": 0,
        "size": 468,
        "site": 0,
        "dst_port": rng.integers(1024, 65536, size),
        "src_as": 64500 + network,
        "router": network % 2,
        "bytes": int(share * SITE_BYTES / count),
    }
    for name, field in fields.items():
        is_drawn = callable(field)
        columns[name] = (
            [field(int(n)) for n in rng.integers(1 << 30, size=size)] if is_drawn else field
        )
    return pd.DataFrame(columns)


def timed(*parts):
    records = pd.concat(parts).sort_values("bin", kind="stable", ignore_index=True)
    start = MIDNIGHT + 300 * records["bin"] + 20
    return records.assign(
        start=start, end=start + 60, packets=-(-records["bytes"] // records["size"])
    )


def as_nfdump(records):
    return pd.DataFrame(
        {
            "firstSeen": pd.to_datetime(records["start"], unit="s"),
            "lastSeen": pd.to_datetime(records["end"], unit="s"),
            "routerIP": "192.0.2." + (records["router"] + 1).astype(str),
            "bgpNextIP": "192.0.2." + (records["site"] + 101).astype(str),
            "srcAS": records["src_as"],
            "proto": records["proto"],
            "srcAddr": records["src"],
            "srcPort": records["src_port"],
            "dstAddr": records["dst"],
            "dstPort": records["dst_port"],
            "flags": records["flags"].map(
                lambda bits: "".join(
                    c if bits >> 7 - n & 1 else "." for n, c in enumerate("CEUAPRSF")
                )
            ),
            "packets": records["packets"],
            "bytes": records["bytes"],
        }
    )


def send(records, port):
    """As NetFlow, to a collector on loopback."""
    for (router, _), own in records.groupby(["router", records.index // 500]):
        flows = [
            Record(
                *(row.start, row.end, f"10.0.0.{row.site + 1}", row.bytes, row.packets),
                *(row.src, row.dst, row.proto, row.src_port, row.dst_port, row.flags),
            )
            for row in own.itertuples()
        ]
        export(flows, f"127.0.0.{11 + router}", port, 1)
        wait_until(lambda: not udp_backlog(port), lambda: "the collector does not read its socket")


def akvorado(records, *, has_ipv6_type, is_first=True):
    """Statements for Akvorado's raw table and a roll-up, with the columns that matter here."""
    text = "LowCardinality(String)" if has_ipv6_type else "String"
    address = "IPv6" if has_ipv6_type else "FixedString(16)"
    shared = f"""TimeReceived DateTime, SamplingRate UInt64, ExporterName {text},
        ExporterSite {text}, DstNetSite {text}, SrcAS UInt32, DstAS UInt32, InIfName {text},
        InIfBoundary Enum8('undefined' = 0, 'external' = 1, 'internal' = 2), Proto UInt32,
        Bytes UInt64, Packets UInt64"""
    own = f"""ExporterAddress {address}, SrcAddr {address}, DstAddr {address},
        SrcPort UInt16, DstPort UInt16"""
    engine = "ENGINE = MergeTree ORDER BY TimeReceived"
    if is_first:
        yield f"CREATE TABLE flows ({shared}, {own}) {engine}"
        yield f"CREATE TABLE flows_5m0s ({shared}) {engine}"

    def stored(text):
        mapped = ip_address(text if ":" in text else f"::ffff:{text}")
        return str(mapped) if has_ipv6_type else "".join(f"\\x{byte:02x}" for byte in mapped.packed)

    # Each record is seen again by an inner router, which must not count.
    rows = [
        f"{row.start}\t10\tedge{row.router}\tpop{row.router}\tsite{row.site}\t{row.src_as}\t0\t"
        f"et-0/0/{row.src_as % 4}\t{boundary}\t{row.proto}\t"
        f"{row.bytes // 10}\t{row.packets // 10}\t"
        f"{stored(f'192.0.2.{row.router + 1}')}\t{stored(row.src)}\t{stored(row.dst)}\t"
        f"{row.src_port}\t{row.dst_port}\n"
        for row in records.itertuples()
        for boundary in ("external", "internal")
    ]
    yield f"INSERT INTO flows FORMAT TabSeparated\n{''.join(rows)}"
    yield f"""INSERT INTO flows_5m0s SELECT toStartOfFiveMinute(TimeReceived), SamplingRate,
        ExporterName, ExporterSite, DstNetSite, SrcAS, DstAS, InIfName, InIfBoundary, Proto, Bytes,
        Packets FROM flows WHERE TimeReceived >= toDateTime({records["start"].min()})"""
