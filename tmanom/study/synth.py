"""Synthetic traffic with the habits of a real backbone, and known incidents in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import UsageError
from tmanom.study.incidents import KINDS, Incident, inject
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure

MAX_NODES = 1000
MAX_CELLS = 1_000_000_000
MAX_BINS = 2_000_000
_STEP = pd.Timedelta(minutes=5)
_MONDAY = pd.Timestamp("2026-01-05", tz="UTC")
_HOUR = pd.Timedelta(hours=1)
_BPS_A_NODE = 2e9
_DEAD_SHARE = 0.04
_BURSTS_A_DAY = 0.5  # on each flow
_LARGEST_BURST = 0.005  # of the total: far below an incident, so that the truth stays whole
_PACKET_BYTES = (500, 1100)  # a flow's mean: from mostly requests to mostly downloads
_FULL_PACKET_BYTES = 1500
_FLOW_PACKETS = (20, 120)  # likewise
# Users, and so flows, vary less than the bits that they move: the power of bits that each follows.
_FOLLOWS_BITS: dict[Measure, float] = {"packets": 0.9, "flows": 0.6}
_COUNT_NOISE: dict[Measure, float] = {"packets": 0.03, "flows": 0.06}
_INCIDENT_SIZES = (0.05, 0.25)


def synthesize(
    *,
    nodes: int = 12,
    days: float = 21,
    step: pd.Timedelta = _STEP,
    seed: int = 0,
    incidents: int | None = None,
    kinds: Sequence[str] = KINDS,
    start: pd.Timestamp = _MONDAY,
    measures: Sequence[Measure] = (),
) -> tuple[TrafficMatrix, list[Incident]]:
    """All `nodes` x `nodes` flows, with `incidents` incidents (by default one every two days).

    A flow is its gravity share, times the cycles and drift of both its ends, times its own
    noise, plus bursts. The same seed gives the same traffic under any number of incidents,
    and the same bits beside any other `measures`.
    """
    bins = round(days * 24 * (_HOUR / step))
    _check_size(nodes, bins, 1 + len(measures))
    rng = np.random.default_rng([seed, 1])
    rates, bin_hours = _gravity(rng, nodes), step / _HOUR
    hours = (
        start.day_of_week * 24 + (start - start.normalize()) / _HOUR + bin_hours * np.arange(bins)
    )
    cycles = _cycles(rng, nodes, hours)
    sending, receiving = (
        cycles / 2 + _wander(rng, cycles.shape, bin_hours, {1: 0.025, 120: 0.06}) for _ in range(2)
    )
    # Small flows add up fewer users, so they are noisier for their size.
    noise = np.minimum(0.11 * (rates.mean() / np.maximum(rates, 1)) ** 0.3, 0.7).astype(np.float32)

    values = np.empty((bins, nodes, nodes), np.float32)
    for origin in range(nodes):
        logs = noise[origin, :, None] * _wander(rng, cycles.shape, bin_hours, {0.1: 0.7, 4: 0.9})
        flows = rates[origin, :, None] * np.exp(logs + sending[origin] + receiving)
        _add_bursts(rng, flows, bin_hours, _LARGEST_BURST * float(rates.sum()))
        values[:, origin] = flows.T

    names = [f"pop{number:0{max(2, len(str(nodes)))}}" for number in range(1, nodes + 1)]
    pairs = tuple(Flow(origin, destination) for origin in names for destination in names)
    matrix = TrafficMatrix(start, step, pairs, values.reshape(bins, -1))
    counts = {name: _counts(matrix.values, rates, name, seed, bin_hours) for name in measures}
    return inject(
        replace(matrix, measures=counts),
        seed=seed,
        sizes=_INCIDENT_SIZES,
        kinds=kinds,
        spacing=48 * _HOUR,
        count=incidents,
        in_place=True,
    )


def _counts(bits: Floats, rates: Floats, measure: Measure, seed: int, bin_hours: float) -> Floats:
    """Packets or flows a second, bins by flows. `rates` are the typical bit/s of `_gravity`."""
    mix = np.random.default_rng([seed, 2])
    usual = rates / 8 / mix.uniform(*_PACKET_BYTES, rates.shape)
    if measure == "flows":
        usual /= mix.uniform(*_FLOW_PACKETS, rates.shape)
    rng, noise = np.random.default_rng([seed, 3, *measure.encode()]), _COUNT_NOISE[measure]
    counts = np.empty_like(bits)
    for origin, typical in enumerate(np.maximum(rates, 1)):
        columns = slice(origin * len(rates), (origin + 1) * len(rates))
        logs = _wander(rng, (len(rates), len(bits)), bin_hours, {0.1: noise, 6: noise}).T
        activity = (bits[:, columns] / typical) ** _FOLLOWS_BITS[measure]
        counts[:, columns] = usual[origin] * activity * np.exp(logs)
    if measure == "packets":
        np.maximum(counts, bits / (8 * _FULL_PACKET_BYTES), out=counts)
    return counts


def _check_size(nodes: int, bins: int, measures: int) -> None:
    if not 2 <= nodes <= MAX_NODES:
        raise UsageError(f"--nodes must be between 2 and {MAX_NODES}.")
    if bins < 2:
        raise UsageError("That span holds under two bins. Raise --days or shorten --step.")
    if bins > MAX_BINS or bins * nodes**2 * measures > MAX_CELLS:
        raise UsageError(
            f"{bins:,} bins of {nodes**2:,} flows pass the limit of {MAX_BINS:,} bins or "
            f"{MAX_CELLS:,} cells{' in all measures' * (measures > 1)}. "
            "Lower --nodes or --days, or lengthen --step."
        )


def _gravity(rng: np.random.Generator, nodes: int) -> Floats:
    """Typical bit/s, origins by destinations: heavy-tailed, with a few minor pairs silent."""
    mass = rng.lognormal(0, 0.7, nodes)
    rates = np.outer(mass, mass * rng.lognormal(0, 0.3, nodes))
    rates *= rng.lognormal(0, 0.7, rates.shape)
    rates[(rates < np.median(rates)) & (rng.random(rates.shape) < 2 * _DEAD_SHARE)] = 0
    return np.asarray(rates * (_BPS_A_NODE * nodes / rates.sum()), np.float32)


def _cycles(rng: np.random.Generator, nodes: int, hours: Floats) -> Floats:
    """Each node's log activity on its own clock; `hours` count from a Monday's midnight."""
    cycles = np.empty((nodes, len(hours)), np.float32)
    for node in range(nodes):
        local = hours + rng.integers(-3, 4)
        angle = 2 * np.pi * (local - rng.uniform(14, 19)) / 24
        daily = np.cos(angle) - rng.uniform(0.1, 0.35) * np.cos(2 * angle + rng.uniform(-1, 1))
        from_saturday_night = np.abs((local - 146 + 84) % 168 - 84)
        weekend = 1 / (1 + np.exp((from_saturday_night - 24) / 2))
        cycles[node] = rng.uniform(0.2, 0.5) * daily - rng.uniform(0.1, 0.45) * weekend
    return cycles


def _wander(
    rng: np.random.Generator, shape: tuple[int, ...], bin_hours: float, spreads: dict[float, float]
) -> Floats:
    """Series by bins: a sum of AR(1) noises, given as {memory in hours: standard deviation}."""
    from scipy.signal import lfilter

    total = np.zeros(shape, np.float32)
    for memory, spread in spreads.items():
        kept = np.exp(-bin_hours / memory)
        shocks = rng.standard_normal(shape, np.float32)
        shocks[:, 1:] *= np.float32(np.sqrt(1 - kept**2))
        total += lfilter(np.array([spread], np.float32), np.array([1, -kept], np.float32), shocks)
    return total


def _add_bursts(rng: np.random.Generator, flows: Floats, bin_hours: float, largest: float) -> None:
    """Short transfers of one to three bins, heavy-tailed in size."""
    count = rng.poisson(flows.size * min(_BURSTS_A_DAY * bin_hours / 24, 0.02))
    series, first = (rng.integers(side, size=count) for side in flows.shape)
    sizes = np.minimum(flows[series, first] * rng.pareto(1.5, count), largest)
    lengths = rng.integers(1, 4, count)
    for lag in range(3):
        going = (lag < lengths) & (first + lag < flows.shape[1])
        flows[series[going], first[going] + lag] += sizes[going]
