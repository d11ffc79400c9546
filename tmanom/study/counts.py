"""Packets and flow counts of synthetic incidents."""

from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats
from tmanom.traffic.measures import Measure


class Load(NamedTuple):
    """What an incident's added traffic is made of."""

    measure: Measure  # in which its size is drawn
    packet_bytes: tuple[float, float]  # the least and the most
    flow_packets: tuple[float, float]


LOADS = {
    "packet-flood": Load("packets", (40, 120), (100, 10_000)),
    "scan": Load("flows", (40, 80), (1, 2)),
    "bulk": Load("bits", (1300, 1500), (20_000, 500_000)),
}


def per_unit(load: Load, rng: np.random.Generator) -> dict[Measure, float]:
    """What one bit, packet or flow of the load adds to each measure."""
    size = float(np.exp(rng.uniform(*np.log(load.packet_bytes))))
    length = float(np.exp(rng.uniform(*np.log(load.flow_packets))))
    a_packet: dict[Measure, float] = {"bits": 8 * size, "packets": 1, "flows": 1 / length}
    return {name: count / a_packet[load.measure] for name, count in a_packet.items()}


def following_bits(counts: Floats, bits: Floats, change: Floats) -> Floats:
    """The change of `counts` when ordinary traffic changes `bits` by `change`.

    A flow keeps its own mix while it falls or up to doubles. The rest has the network's mix:
    at that of a flow with a few small packets, every spike would be a flood as well.
    """
    factor = np.divide(change, bits, out=np.zeros_like(change), where=bits > 0).clip(-1, 1)
    per_bit = np.nansum(counts, where=bits > 0) / (bits.sum(where=~np.isnan(counts)) or 1)
    followed: Floats = factor * counts + (change - factor * bits) * per_bit
    return followed
