"""A NetFlow v9 exporter, after RFC 3954, that sends to a collector on loopback."""

import socket
import struct
import time
from typing import NamedTuple

from services import HOST

FLOWS, SAMPLING = 256, 257
# (type, length): addresses, BGP next hop, bytes, packets, first and last uptime, protocol, sampler,
# ports and TCP flags
FLOW_FIELDS = [(8, 4), (12, 4), (18, 4), (1, 4), (2, 4), (22, 4), (21, 4), (4, 1), (48, 1)]
FLOW_FIELDS += [(7, 2), (11, 2), (6, 1)]
UPTIME_SECONDS = 7 * 86_400


class Record(NamedTuple):
    start: int  # seconds since 1970
    end: int
    next_hop: str
    sampled_bytes: int
    sampled_packets: int = 1
    source: str = "192.0.2.1"
    destination: str = "192.0.2.2"
    protocol: int = 17
    source_port: int = 0
    destination_port: int = 0
    tcp_flags: int = 0


def _flowset(number, body):
    body += bytes(-len(body) % 4)
    return struct.pack("!HH", number, len(body) + 4) + body


def _shorts(*numbers):
    return struct.pack(f"!{len(numbers)}H", *numbers)


def export(records, exporter, port, sampling_rate):
    """Announce the templates and the sampling rate, then send `records` from `exporter`."""
    now = max(record.end for record in records) + 1

    def pack(record):
        ends = record.source, record.destination, record.next_hop
        uptimes = [(UPTIME_SECONDS - now + moment) * 1000 for moment in (record.start, record.end)]
        numbers = *record[3:5], *uptimes, record.protocol, 1, *record[-3:]
        return b"".join(map(socket.inet_aton, ends)) + struct.pack("!4I2B2HB", *numbers)

    template = _shorts(FLOWS, len(FLOW_FIELDS), *(n for field in FLOW_FIELDS for n in field))
    # Scope: the whole system. Options: the sampler, its mode and its interval.
    options_template = _shorts(SAMPLING, 4, 12, 1, 4, 48, 1, 49, 1, 50, 4)
    sampler = socket.inet_aton(exporter) + struct.pack("!BBI", 1, 2, sampling_rate)
    packets = [
        (1, _flowset(0, template)),
        (1, _flowset(1, options_template)),
        (1, _flowset(SAMPLING, sampler)),
    ]
    for first in range(0, len(records), 30):
        batch = records[first : first + 30]
        packets.append((len(batch), _flowset(FLOWS, b"".join(map(pack, batch)))))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((exporter, 0))
        for sequence, (count, body) in enumerate(packets):
            header = struct.pack("!HHIIII", 9, count, UPTIME_SECONDS * 1000, now, sequence, 0)
            sender.sendto(header + body, (HOST, port))
            time.sleep(0.002)
