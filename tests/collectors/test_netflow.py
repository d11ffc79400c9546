"""NetFlow through the real collectors comes out as the matrix that was sent."""

import os
import socket
import subprocess

import numpy as np
import pytest
from collected import MIDNIGHT, read, spread_by_second, write
from netflow import Record, export
from services import HOST, free_port, listens_for_udp, program, running, udp_backlog, wait_until

from tmanom.errors import InputError

ROUTERS = {"AMS": "127.0.0.11", "LON": "127.0.0.12", "PAR": "127.0.0.13"}
NEXT_HOPS = {"AMS": "10.0.1.9", "LON": "10.0.2.9", "PAR": "10.0.3.9"}
BINS = 6
LENGTHS = np.random.default_rng(2).choice([20, 150, 700], (3, 3, BINS * 3))
# No flow starts on the edge of a bin: pmacct would count it in the bin before.
STARTS = np.arange(7, BINS * 300, 100)
LENGTHS = np.minimum(LENGTHS, BINS * 300 - STARTS)


def send(port, sampling_rates):
    """Export random flows, and return their true bytes by flow and bin."""
    rng, sent, lengths = np.random.default_rng(1), [], iter(LENGTHS.reshape(9, -1).tolist())
    for (origin, address), rate in zip(ROUTERS.items(), sampling_rates, strict=True):
        records = []
        for destination, hop in NEXT_HOPS.items():
            for start, length in zip(STARTS.tolist(), next(lengths), strict=True):
                size = length * int(rng.integers(1000, 9000))
                records.append(
                    Record(MIDNIGHT + start, MIDNIGHT + start + length, hop, size, length)
                )
                sent.append((f"{origin}->{destination}", start, start + length, size * rate))
        export(records, address, port, rate)
    return spread_by_second(sent, BINS)


def assert_reads_as(source, sent, folder, rtol=1e-6):
    lines = [f"{address},{node}" for node, address in ROUTERS.items()]
    lines += [f"{hop}/24,{node}" for node, hop in NEXT_HOPS.items()]
    traffic = read(source, node_map=write(folder / "nodes.csv", *lines))
    assert (traffic.start.timestamp(), list(map(str, traffic.flows))) == (MIDNIGHT, list(sent))
    np.testing.assert_allclose(traffic.values.T * 300 / 8, list(sent.values()), rtol=rtol)
    return traffic


def assert_counts(traffic, sampling_rates, *, has_flows):
    """Each record had a sampled packet a second, and three records began in each bin."""
    packets = traffic.measures["packets"].sum(axis=0) * 300 / np.repeat(sampling_rates, 3)
    assert packets == pytest.approx(LENGTHS.sum(axis=2).ravel(), rel=0.01)
    assert ("flows" in traffic.measures) == has_flows
    if has_flows:
        np.testing.assert_allclose(traffic.measures["flows"] * 300, 3, rtol=1e-6)


@pytest.fixture(scope="module")
def nfacctd(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("pmacct"), free_port(socket.SOCK_DGRAM)
    write(
        folder / "nfacctd.conf",
        f"nfacctd_ip: {HOST}",
        f"nfacctd_port: {port}",
        "plugins: print[csv], print[json], print[flows]",
        "aggregate[csv]: peer_src_ip, peer_dst_ip, sampling_rate",
        "aggregate[json]: peer_src_ip, peer_dst_ip, sampling_rate",
        "aggregate[flows]: peer_src_ip, peer_dst_ip, sampling_rate, timestamp_start, timestamp_end",
        "nfacctd_pro_rating: true",
        "print_history[csv]: 5m",
        "print_history[json]: 5m",
        "print_history_roundoff: m",
        "print_refresh_time: 1",
        "print_markers: true",
        "print_output_file_append: true",
        "print_output[csv]: csv",
        "print_output[json]: json",
        "print_output[flows]: csv",
        f"print_output_file[csv]: {folder}/tm-%Y%m%d-%H%M.csv",
        f"print_output_file[json]: {folder}/tm.jsonl",
        f"print_output_file[flows]: {folder}/flows.csv",
    )
    log = folder / "nfacctd.log"

    def purges():
        text = log.read_text()
        kinds = ("csv", "json", "flows")
        return min(text.count(f"{kind}/print ): *** Purging cache - END") for kind in kinds)

    with running("nfacctd", ["-f", "nfacctd.conf"], folder, lambda: listens_for_udp(port)):
        sent = send(port, [1, 100, 1000])
        before = purges()
        wait_until(lambda: purges() >= before + 2, log.read_text)
    return folder, sent


@pytest.mark.parametrize("output", ["tm-*.csv", "tm.jsonl", "flows.csv"])
def test_nfacctd(nfacctd, output):
    folder, sent = nfacctd
    # pmacct rounds each share of a flow down to whole bytes.
    traffic = assert_reads_as(folder / output, sent, folder, rtol=1e-5)
    assert_counts(traffic, [1, 100, 1000], has_flows=output == "flows.csv")


def test_nfcapd_and_nfdump(tmp_path):
    port = free_port(socket.SOCK_DGRAM)
    (tmp_path / "captures").mkdir()
    # nfcapd 1.7.1 overlooks the announced rate, so it is also given one.
    arguments = ["-b", HOST, "-p", port, "-w", "captures", "-s", 100]
    with running("nfcapd", arguments, tmp_path, lambda: listens_for_udp(port)):
        sent = send(port, [100, 100, 100])
        wait_until(lambda: not udp_backlog(port), lambda: "nfcapd does not read its socket")
    for output in ("csv", "json"):
        with (tmp_path / f"flows.{output}").open("w") as file:
            command = [program("nfdump"), "-R", tmp_path / "captures", "-o", output]
            subprocess.run(command, stdout=file, check=True, env=os.environ | {"TZ": "UTC"})
        traffic = assert_reads_as(tmp_path / f"flows.{output}", sent, tmp_path)
        assert_counts(traffic, [100, 100, 100], has_flows=True)
    command = [program("nfdump"), "-R", tmp_path / "captures", "-A", "router,bgpnext", "-o", "csv"]
    (tmp_path / "sums.csv").write_bytes(subprocess.check_output(command))
    assert list(read(tmp_path / "sums.csv").measures) == ["packets"]
    for flags in (["-q", "-o", "csv"], [], ["-q"], ["-o", "long"], ["-A", "proto"], ["-s", "ip"]):
        command = [program("nfdump"), "-R", tmp_path / "captures", *flags]
        (tmp_path / "other").write_bytes(subprocess.check_output(command))
        with pytest.raises(InputError, match="nfdump -R FOLDER -o csv"):
            read(tmp_path / "other")
