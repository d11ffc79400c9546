"""The incidents that detectors are judged on. Published figures rest on these definitions."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.study.abrupt import NETWORK_WIDE_BOOST
from tmanom.study.counts import LOADS
from tmanom.study.evaluation.paging import PAGING_MINUTES, PagingChanges
from tmanom.study.incidents import (
    MIN_BINS_EACH,
    SUBTLE_TRIES,
    Incident,
    copy_of,
    ends_of,
    log_uniform,
    measure_of,
    plant,
)
from tmanom.study.options import Suite
from tmanom.study.subtle import SUBTLE_MINUTES, SubtleChanges, draw
from tmanom.traffic.matrix import TrafficMatrix

GROUPS = {
    "abrupt": ("spike", "ramp", "many-to-one", "one-to-many", "shift", "drop"),
    "network-wide": ("network-wide",),
    "subtle": tuple(SUBTLE_MINUTES),
    "floods": tuple(LOADS),
    "pages": tuple(PAGING_MINUTES),
}
GROUP_OF: dict[Suite, str] = {
    "abrupt": "abrupt",
    "subtle": "subtle",
    "measures": "floods",
    "links": "abrupt",
    "pages": "pages",
}
# Added traffic, as shares of the history's usual total in the kind's measure.
_ABRUPT_SIZES = (0.03, 0.15)
_SIZES = {"creep": (0.05, 0.15), "packet-flood": (0.1, 1), "scan": (0.1, 1), "bulk": (0.5, 3)}
_SPIKE_BINS = (1, 3)
_ABRUPT_MINUTES = (20, 120)
_MINUTES = {"ramp": (180, 180)} | SUBTLE_MINUTES | PAGING_MINUTES
# None divides a day, so incidents meet every hour of it.
_SLOT, _SUBTLE_SLOT, _PAGING_SLOT = "9h", "21h", "26h"
_MARGIN = 0.125  # of a slot, left clear at each end
_DROP_KEEPS = (0.05, 0.6)
_SHIFT_MOVES = (0.5, 1)
_FAN_WIDTH = (0.5, 1)  # of a node's flows
_FAN_EVENNESS = 4  # a Dirichlet's concentration
_ON_BUSY_FLOWS = 2 / 3  # of floods; the rest hit any flow alike


def inject_round(
    traffic: TrafficMatrix,
    since: pd.Timestamp,
    kinds: Sequence[str],
    sizes: tuple[float, float] | None,
    rng: np.random.Generator,
) -> tuple[TrafficMatrix, list[Incident]]:
    """A copy with an incident in each slot from `since` on. Kinds take turns in a shuffled order.

    What is usual comes from the bins before `since`. `sizes` overrides the kinds' own.
    """
    first, changed = traffic.row_at(since), copy_of(traffic)
    history = traffic.rows(0, first)
    totals = {name: history.in_measure(name).usual_total for name in {*map(measure_of, kinds)}}
    changes = _Changes(history, ends_of(traffic), rng)
    slot = traffic.bins_in(_slot_length(kinds))
    count = max(1, (len(traffic) - first) // max(slot, MIN_BINS_EACH))
    edges = np.linspace(first, len(traffic), count + 1).astype(int).tolist()
    turns = [kinds[k] for _ in range(0, count, len(kinds)) for k in rng.permutation(len(kinds))]
    incidents = []
    for kind, start, stop in zip(turns, edges, edges[1:], strict=False):
        share = log_uniform(rng, *(sizes or _SIZES.get(kind, _ABRUPT_SIZES)))
        change = partial(changes.of, kind, share * totals[measure_of(kind)])
        for _ in range(SUBTLE_TRIES if kind == "ceiling" else 1):
            rows = _place(kind, range(start, stop), traffic, rng)
            if rows and (incident := plant(changed, kind, rows, change, rng)):
                incidents.append(incident)
                break
    return changed, incidents


def _slot_length(kinds: Sequence[str]) -> str:
    if PAGING_MINUTES.keys() & kinds:
        return _PAGING_SLOT
    return _SUBTLE_SLOT if SUBTLE_MINUTES.keys() & kinds else _SLOT


def _place(
    kind: str, slot: range, traffic: TrafficMatrix, rng: np.random.Generator
) -> slice | None:
    """None if a slow kind does not fit in the slot; any other is cut short."""
    bounds = (traffic.bins_in(f"{minutes}min") for minutes in _MINUTES.get(kind, _ABRUPT_MINUTES))
    least, most = _SPIKE_BINS if kind == "spike" else (max(2, bins) for bins in bounds)
    margin = round(_MARGIN * len(slot))
    room = len(slot) - 2 * margin
    if kind in SUBTLE_MINUTES | PAGING_MINUTES and least > room:
        return None
    bins = min(int(rng.integers(least, most + 1)), room)
    start = slot.start + margin + int(rng.integers(room - bins + 1))
    return slice(start, start + bins)


class _Changes:
    """What each kind would add to `traffic`, bins by flows; zeros if nothing there suits it."""

    def __init__(
        self, history: TrafficMatrix, ends: tuple[Ints, Ints], rng: np.random.Generator
    ) -> None:
        self.ends, self.rng = ends, rng
        self.subtle = SubtleChanges(history.values[history.present], ends, rng)
        self.paging = PagingChanges(history, ends, rng)
        self.usual = self.subtle.usual
        self.live = self.usual > 0

    def of(self, kind: str, size: float, traffic: Floats) -> Floats:
        if kind in SUBTLE_MINUTES:
            return self.subtle.of(kind, size, traffic)
        if kind in PAGING_MINUTES:
            return self.paging.of(kind, traffic)
        rng, (origins, destinations) = self.rng, self.ends
        steps = np.arange(1.0, len(traffic) + 1)[:, None]
        steady = np.full_like(steps, size)
        match kind:
            case "spike":
                return steady * draw(self.live, rng)
            case "ramp":
                return size * steps / len(steps) * draw(self.live, rng)
            case "many-to-one":
                weights = rng.gamma(_FAN_EVENNESS, size=len(self.live))
                return steady * _shares(weights * self._fan(destinations))
            case "one-to-many":  # a crowd takes a bin to gather
                return size * np.minimum(steps / 2, 1) * _shares(self.usual * self._fan(origins))
            case "shift":
                old = draw(self.usual, rng)
                new = draw(self.live & _sharing(origins, old) & ~old, rng)
                moved: Floats = traffic[:, old].sum(axis=1, keepdims=True) * new.any()
                return np.outer(moved * rng.uniform(*_SHIFT_MOVES), new.astype(float) - old)
            case "drop":
                node = _sharing(self.ends[rng.integers(2)], draw(self.usual, rng))
                return (rng.uniform(*_DROP_KEEPS) - 1) * traffic * node
            case "network-wide":
                factor = NETWORK_WIDE_BOOST * size / float(traffic.sum(axis=1).max())
                return traffic * (factor if rng.integers(2) else -min(factor, 0.9))
        busy = rng.random() < _ON_BUSY_FLOWS
        return steady * draw(self.usual if busy else np.ones_like(self.live), rng)

    def _fan(self, ends: Ints) -> Bools:
        """Half or more of the live flows that share an end."""
        members = np.flatnonzero(self.live & _sharing(ends, draw(self.live, self.rng)))
        count = max(1, int(len(members) * self.rng.uniform(*_FAN_WIDTH)))
        return np.isin(np.arange(len(ends)), self.rng.permutation(members)[:count])


def _sharing(ends: Ints, flow: Bools) -> Bools:
    return np.isin(ends, ends[flow])


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / (weights.sum() or 1)
    return shares
