"""Synthetic flow records, as nfdump exports them, with incidents whose records are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from tmanom.arrays import Ints
from tmanom.causes.filters import nfdump_filter
from tmanom.errors import UsageError
from tmanom.events.contributor import Match
from tmanom.traffic.matrix import TrafficMatrix

KINDS = ("reflection", "syn-flood", "transfer", "carpet-bombing", "lost-network", "scan")
TRUTH_COLUMNS = ("start", "end", "kind", "filter")
MAX_NODES, MAX_RECORDS = 100, 100_000_000
RECORDS_A_CELL = 12
# Behind each node lie three source networks and its own customers, each a /24.
_NETWORKS, _HOSTS = 3, 256
_SOURCES, _CUSTOMERS = int(IPv4Address("198.18.0.0")), int(IPv4Address("100.64.0.0"))
_ROUTERS, _FIRST_AS, _FIRST_CUSTOMER_AS = int(IPv4Address("192.0.2.1")), 64_512, 65_000
_ANY_PORT, _SYN, _NO_FLAGS = 0, "......S.", "........"
_SERVICES = pd.DataFrame(
    [
        (0.50, 6, 443, _ANY_PORT, "...AP.SF", 1300),
        (0.25, 17, 443, _ANY_PORT, _NO_FLAGS, 1200),
        (0.10, 6, 80, _ANY_PORT, "...AP.SF", 1200),
        (0.05, 6, _ANY_PORT, 443, "...AP.SF", 900),
        (0.10, 17, _ANY_PORT, _ANY_PORT, _NO_FLAGS, 1000),
    ],
    columns=["share", "proto", "src_port", "dst_port", "flags", "size"],
)
_INCIDENT_RECORDS = 200  # in each bin
_FLOW_PACKETS = 50  # a record stands for many flows, as if nfdump had aggregated them
_BATCH_RECORDS = 500_000


@dataclass(frozen=True)
class Incident:
    kind: str
    rows: range
    node: int
    bps: float  # that it adds
    victim: int
    source: int

    @property
    def match(self) -> Match:
        victim, source = str(IPv4Address(self.victim)), str(IPv4Address(self.source))
        prefix = f"{IPv4Address(self.victim // _HOSTS * _HOSTS)}/24"
        syn: Match = {"proto": "tcp", "tcp_flags": "S"}
        matches: dict[str, Match] = {
            "reflection": {"proto": "udp", "src_port": 123, "dst_addr": victim},
            "syn-flood": {**syn, "dst_addr": victim, "dst_port": 443},
            "transfer": {"proto": "tcp", "src_addr": source, "src_port": 873, "dst_addr": victim},
            "carpet-bombing": {"proto": "udp", "src_port": 53, "dst_addr": prefix},
            "lost-network": {"src_as": _FIRST_AS + _NETWORKS * self.node},
            "scan": {**syn, "src_addr": source, "dst_port": 22},
        }
        return matches[self.kind]

    def record(self, traffic: TrafficMatrix) -> dict[str, Any]:
        start, end = (traffic.time_of(row).isoformat() for row in (self.rows.start, self.rows.stop))
        return {"start": start, "end": end, "kind": self.kind, "filter": nfdump_filter(self.match)}


def plan(
    traffic: TrafficMatrix, kinds: Sequence[str], count: int | None, seed: int
) -> list[Incident]:
    """By default one of each kind, spread evenly over the second half of the time."""
    nodes, rng = len(traffic.nodes), np.random.default_rng([seed, 4])
    if nodes > MAX_NODES or traffic.values.size * RECORDS_A_CELL > MAX_RECORDS:
        raise UsageError(
            f"--records writes at most {MAX_NODES} nodes and {MAX_RECORDS:,} records. "
            "Lower --nodes or --days."
        )
    length, first = traffic.bins_in("30min"), len(traffic) // 2
    room = (len(traffic) - first) // (length + traffic.bins_in("2h"))
    count = min(len(kinds) if count is None else count, room)
    means = traffic.values.mean(axis=0).reshape(nodes, nodes)
    incidents = []
    for number in range(count):
        kind, node = kinds[number % len(kinds)], int(rng.integers(nodes))
        if kind == "lost-network":
            node = int(means.sum(axis=1).argmax())
        start = first + (len(traffic) - first) * number // count
        share = 0.2 if kind in ("syn-flood", "scan") else 1.5  # their packets are tiny
        incidents.append(
            Incident(
                kind=kind,
                rows=range(start, start + length),
                node=node,
                bps=share * max(float(means[:, node].sum()), float(means.sum()) / nodes),
                victim=_CUSTOMERS + _HOSTS * node + int(rng.integers(1, _HOSTS - 1)),
                source=_SOURCES + int(rng.integers(nodes * _NETWORKS * _HOSTS)),
            )
        )
    return incidents


def write_records(
    traffic: TrafficMatrix,
    incidents: Sequence[Incident],
    path: Path,
    seed: int,
    records_a_cell: int = RECORDS_A_CELL,
) -> None:
    """Apart from the incidents, the records sum to `traffic`."""
    rng = np.random.default_rng([seed, 5])
    with path.open("wb") as file:
        for number, records in enumerate(_batches(traffic, incidents, records_a_cell, rng)):
            table = _as_nfdump(records, traffic, rng)
            if not number:
                file.write(f"{','.join(table.column_names)}\n".encode())
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))


def _batches(
    traffic: TrafficMatrix, incidents: Sequence[Incident], count: int, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    height = max(1, _BATCH_RECORDS // (count * len(traffic.flows)))
    for first in range(0, len(traffic), height):
        rows = range(first, min(first + height, len(traffic)))
        records, added = _usual(traffic, rows, count, rng), []
        for incident in incidents:
            own = range(max(rows.start, incident.rows.start), min(rows.stop, incident.rows.stop))
            if own and incident.kind == "lost-network":
                is_its = (records["src"] - _SOURCES) // _HOSTS == _NETWORKS * incident.node
                records = records[~(is_its & records["row"].isin(own))]
            elif own:
                added.append(_added(incident, own, len(traffic.nodes), rng))
        yield pd.concat([records, *added]).sort_values("row", kind="stable")


def _usual(
    traffic: TrafficMatrix, rows: range, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """A few networks and hosts carry most, so that the largest talker is no cause."""
    cells, nodes = traffic.values[rows.start : rows.stop], len(traffic.nodes)
    parts = rng.dirichlet(np.full(count, 4.0), cells.size).ravel()
    row, flow = np.divmod(np.repeat(np.arange(cells.size), count), cells.shape[1])
    origin, destination = np.divmod(flow, nodes)
    network = _NETWORKS * origin + _zipf(rng, _NETWORKS, len(row))
    records = _SERVICES.iloc[rng.choice(len(_SERVICES), len(row), p=_SERVICES["share"])].assign(
        row=rows.start + row,
        src=_SOURCES + _HOSTS * network + _zipf(rng, _HOSTS - 2, len(row)) + 1,
        dst=_CUSTOMERS + _HOSTS * destination + _zipf(rng, _HOSTS - 2, len(row)) + 1,
        bps=cells[row, flow] * parts,
        flow_packets=_FLOW_PACKETS,
    )
    return records[records["bps"] > 0]


def _added(incident: Incident, rows: range, nodes: int, rng: np.random.Generator) -> pd.DataFrame:
    match, count = incident.match, 2 if incident.kind == "transfer" else _INCIDENT_RECORDS
    size = count * len(rows)
    anyone = _SOURCES + rng.integers(nodes * _NETWORKS * _HOSTS, size=size)
    neighbours = _CUSTOMERS + _HOSTS * incident.node + rng.integers(_HOSTS, size=size)
    return pd.DataFrame(
        {
            "row": np.repeat(rows, count),
            "proto": 6 if match["proto"] == "tcp" else 17,
            "src_port": match.get("src_port", _ANY_PORT),
            "dst_port": match.get("dst_port", _ANY_PORT),
            "flags": _SYN if "tcp_flags" in match else "...AP..." if count == 2 else _NO_FLAGS,
            "size": {"reflection": 468, "syn-flood": 60, "scan": 44}.get(incident.kind, 1400),
            "flow_packets": {"syn-flood": 200, "scan": 100}.get(incident.kind, 100_000),
            "src": incident.source if "src_addr" in match else anyone,
            "dst": neighbours if incident.kind in ("carpet-bombing", "scan") else incident.victim,
            "bps": incident.bps / count * rng.uniform(0.5, 1.5, size),
        }
    )


def _as_nfdump(records: pd.DataFrame, traffic: TrafficMatrix, rng: np.random.Generator) -> pa.Table:
    step = int(traffic.step.total_seconds())
    row, source, target = (records[name].to_numpy() for name in ("row", "src", "dst"))
    network, site = (source - _SOURCES) // _HOSTS, (target - _CUSTOMERS) // _HOSTS
    length = step // 5
    first = int(traffic.start.timestamp()) + row * step + rng.integers(step - length, size=len(row))
    size = np.ceil(records["bps"].to_numpy() * step / 8).astype(np.int64)
    packets = -(-size // records["size"].to_numpy())

    def port(name: str) -> Ints:
        return np.where(records[name], records[name], rng.integers(1024, 65_536, len(row)))

    return pa.Table.from_pydict(
        {
            "firstSeen": pa.array(first, pa.timestamp("s")),
            "lastSeen": pa.array(first + length, pa.timestamp("s")),
            "routerIP": _dotted(_ROUTERS + network // _NETWORKS),
            "bgpNextIP": _dotted(_ROUTERS + site),
            "srcAS": _FIRST_AS + network,
            "dstAS": _FIRST_CUSTOMER_AS + site,
            "proto": records["proto"].to_numpy(),
            "srcAddr": _dotted(source),
            "srcPort": port("src_port"),
            "dstAddr": _dotted(target),
            "dstPort": port("dst_port"),
            "flags": pa.array(records["flags"]),
            "packets": packets,
            "bytes": size,
            "flows": -(-packets // records["flow_packets"].to_numpy()),
        }
    )


def _dotted(addresses: Ints) -> pa.StringArray:
    distinct, positions = np.unique(addresses, return_inverse=True)
    return pa.array([str(IPv4Address(int(address))) for address in distinct]).take(positions)


def _zipf(rng: np.random.Generator, count: int, size: int) -> Ints:
    weights = 1 / np.arange(1, count + 1)
    return rng.choice(count, size, p=weights / weights.sum())
