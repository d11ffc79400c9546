"""Which columns of flow records count packets and flows, and what to say where none does."""

import logging
from collections.abc import Sequence

from tmanom.ingest.measures import beside_bits
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.traffic.matrix import TrafficMatrix

PACKET_COLUMNS = ("packets", "ipkt", "inpackets", "pkts", "packetdeltacount", "dpkts", "npackets")
FLOW_COLUMNS = ("flows", "fl", "flowcount", "aggrflows", "deltaflowcount", "nflows")
_SOURCE_PORTS = ("srcport", "portsrc", "sourceport", "sport", "sp", "sourcetransportport")


def has_ports(header: Sequence[str]) -> bool:
    """Sums over many flows do not keep the source port."""
    return find_column(header, *_SOURCE_PORTS) is not None


def report_uncounted(traffic: TrafficMatrix, options: ReadOptions, name: str) -> None:
    absent = [each for each in beside_bits(options) if each not in traffic.measures]
    if "packets" in absent and options.measures:
        note = "%s: its records count no packets. If a column does, give --packets-column."
        note_once(logging.INFO, note, name)
    if "flows" in absent:
        note = (
            "%s: flows are not counted, since its records may be sums or packet samples. "
            "If a column counts them, give --flow-counts-column."
        )
        note_once(logging.INFO, note, name)
