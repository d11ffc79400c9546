"""Seeded incidents of known kind, place and size, added to any traffic matrix."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import UsageError
from tmanom.study.counts import LOADS, following_bits, per_unit
from tmanom.study.subtle import SLOW_KINDS, SUBTLE_MINUTES, SubtleChanges
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure

KINDS = ("spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide")
SUITES = {"abrupt": KINDS, "subtle": tuple(SUBTLE_MINUTES), "floods": tuple(LOADS)}
ALL_KINDS = (*KINDS, *SUBTLE_MINUTES, *LOADS)
# Without its measure, each of these would be a mere spike.
NEEDS: dict[str, Measure] = {"packet-flood": "packets", "scan": "flows", "bulk": "packets"}
SIZES = (0.02, 0.2)  # shares of the network's usual total
SPACING = pd.Timedelta(hours=8)
TRUTH_COLUMNS = ("start", "end", "kind", "flows", "size_bps", "measure", "size")
_MINUTES = {"spike": (5, 120)} | dict.fromkeys((*KINDS[1:], *LOADS), (15, 180)) | SUBTLE_MINUTES
_SLOW_SPACING = pd.Timedelta(hours=30)  # an incident fills at most two fifths of its slot
_SUBTLE_TRIES = 10  # few hours of the day suit a ceiling
_NETWORK_WIDE_BOOST = 3  # a few per cent spread over every flow is no incident
_FEWEST_BINS_EACH = 4
_SAMPLED_BINS = 1000  # that sizes rest on; another number changes the file that a seed gives


@dataclass(frozen=True)
class Incident:
    kind: str
    start: pd.Timestamp
    end: pd.Timestamp  # exclusive
    flows: tuple[Flow, ...]  # those that changed, most changed first
    size_bps: float  # the traffic added, lost or moved in the worst bin
    measure: Measure
    size: float  # likewise, in that measure

    def record(self) -> dict[str, object]:
        """A row of the truth file. A network-wide incident names no flow."""
        flows = "" if self.kind == "network-wide" else ";".join(map(str, self.flows))
        cells = self.start.isoformat(), self.end.isoformat(), self.kind, flows, round(self.size_bps)
        return dict(zip(TRUTH_COLUMNS, (*cells, self.measure, round(self.size)), strict=True))


def truth_columns(matrix: TrafficMatrix) -> tuple[str, ...]:
    """Of bits alone, without the measure and the size in it."""
    return TRUTH_COLUMNS if matrix.measures else TRUTH_COLUMNS[: TRUTH_COLUMNS.index("measure")]


def possible_kinds(kinds: Sequence[str], measures: Collection[Measure]) -> list[str]:
    """Those that traffic with these measures, beside bits, can hold."""
    return [kind for kind in kinds if kind not in NEEDS or NEEDS[kind] in measures]


def inject(
    matrix: TrafficMatrix,
    *,
    seed: int,
    since: pd.Timestamp | None = None,
    sizes: tuple[float, float] = SIZES,
    kinds: Sequence[str] = KINDS,
    spacing: pd.Timedelta = SPACING,
    count: int | None = None,
    in_place: bool = False,
) -> tuple[TrafficMatrix, list[Incident]]:
    """Add an incident about every `spacing` from `since` on, or `count` spread over that span.

    Kinds take turns in a shuffled order. Sizes are drawn log-uniformly between `sizes`, as
    shares of the usual total in the kind's measure; a drop or shift is held to what some flow
    or node carries. All measures change together.
    Of the subtle kinds, only a creep takes its size from there, and the slow ones stand further
    apart. Missing cells stay missing, and an incident that there is no room for is left out.
    """
    first = 0 if since is None else min(max(matrix.row_at(since), 0), len(matrix))
    room = (len(matrix) - first) // _FEWEST_BINS_EACH
    slots = min(room, max(1, (len(matrix) - first) // matrix.bins_in(spacing)))
    fill = count is None
    if count is None:
        count = slots
    elif count > room:
        raise UsageError(f"{count} incidents do not fit in this span. Ask for at most {room}.")
    if not in_place:
        estimates = None if matrix.estimates is None else matrix.estimates.copy()
        measures = {name: cells.copy() for name, cells in matrix.measures.items()}
        matrix = replace(
            matrix, values=matrix.values.copy(), estimates=estimates, measures=measures
        )

    rng = np.random.default_rng(seed)
    planter = _Planter(matrix, rng)
    totals = {kind: _sampled_total(matrix.in_measure(_measure_of(kind))) for kind in kinds}
    turns = [kinds[k] for _ in range(0, count, len(kinds)) for k in rng.permutation(len(kinds))]
    slow = math.ceil(_SLOW_SPACING / (spacing if fill else SPACING))
    taken = np.cumsum([0, *(slow if kind in SLOW_KINDS else 1 for kind in turns[:count])])
    if fill:
        taken = taken[: max(2, np.count_nonzero(taken <= slots))]
    edges = np.linspace(first, len(matrix), taken[-1] + 1).astype(int)[taken]
    incidents = [
        planter.plant(kind, start, stop, totals[kind] * _log_uniform(rng, *sizes))
        for kind, start, stop in zip(turns, edges, edges[1:], strict=False)
    ]
    return matrix, [incident for incident in incidents if incident]


def _measure_of(kind: str) -> Measure:
    return LOADS[kind].measure if kind in LOADS else "bits"


def _sampled_total(matrix: TrafficMatrix) -> float:
    return replace(matrix, values=matrix.values[:: 1 + len(matrix) // _SAMPLED_BINS]).usual_total


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


class _Planter:
    """Changes `matrix` in place. Each kind returns its full change, bins by flows, or zeros."""

    def __init__(self, matrix: TrafficMatrix, rng: np.random.Generator) -> None:
        self.matrix, self.rng = matrix, rng
        self.origins, self.destinations = (
            np.unique(names, return_inverse=True)[1] for names in zip(*matrix.flows, strict=True)
        )

    def plant(self, kind: str, first: int, stop: int, size: float) -> Incident | None:
        """One incident in the middle of bins `first` to `stop`, clear of its neighbours."""
        tries = range(_SUBTLE_TRIES if kind in SUBTLE_MINUTES else 1)
        return next(filter(None, (self._try(kind, first, stop, size) for _ in tries)), None)

    def _try(self, kind: str, first: int, stop: int, size: float) -> Incident | None:
        matrix, slot = self.matrix, stop - first
        starts = np.arange(first + slot // 4, first + slot // 2 + 1)
        starts = starts[matrix.present[starts]]
        if not len(starts):
            return None
        start = int(self.rng.choice(starts))
        span = pd.Timedelta(minutes=_log_uniform(self.rng, *_MINUTES[kind]))
        rows = slice(start, start + min(matrix.bins_in(span), slot * 2 // 5))
        own = matrix.in_measure(_measure_of(kind)).values[rows]
        measured = ~np.isnan(own + matrix.values[rows])
        traffic = np.where(measured, own, 0).astype(np.float64)
        if not (size and traffic.any()):
            return None
        if kind in SLOW_KINDS and len(traffic) < matrix.bins_in(f"{_MINUTES[kind][0]}min"):
            return None
        if kind in SUBTLE_MINUTES:
            recent = matrix.rows(start - matrix.bins_in("1D"), start + 1).values
            ends = self.origins, self.destinations
            change = SubtleChanges(traffic, recent, ends, self.rng).of(kind, size)
        else:
            change = self._change(kind, traffic, size) * self._shape(len(traffic))[:, None]
        if kind == "shift":  # half of a shift would be another kind
            change[~measured[:, change.any(axis=0)].all(axis=1)] = 0
        change *= measured
        if not change.any():
            return None
        changes = self._in_each_measure(kind, rows, traffic, change)
        # Estimates change too: an incident that only one view held would be too easy to find.
        for name, cells in [
            ("bits", matrix.values),
            ("bits", matrix.estimates),
            *matrix.measures.items(),
        ]:
            if cells is not None:
                cells[rows] = np.maximum(cells[rows] + changes[name], 0)
        return self._describe(kind, start, change, changes["bits"])

    def _in_each_measure(
        self, kind: str, rows: slice, traffic: Floats, change: Floats
    ) -> dict[str, Floats]:
        if kind in LOADS:
            return {name: change * each for name, each in per_unit(LOADS[kind], self.rng).items()}
        return {"bits": change} | {
            name: following_bits(counts[rows], traffic, change)
            for name, counts in self.matrix.measures.items()
        }

    def _describe(self, kind: str, start: int, change: Floats, bits: Floats) -> Incident:
        def size(cells: Floats) -> float:
            return float(np.abs(cells).sum(axis=1).max()) / (2 if kind == "shift" else 1)

        moved = np.abs(change)
        rows, by_flow = start + np.flatnonzero(moved.any(axis=1)), moved.sum(axis=0)
        columns = np.argsort(-by_flow, kind="stable")[: np.count_nonzero(by_flow)]
        return Incident(
            kind,
            self.matrix.time_of(int(rows[0])),
            self.matrix.time_of(int(rows[-1]) + 1),
            tuple(self.matrix.flows[column] for column in columns),
            size(bits),
            _measure_of(kind),
            size(change),
        )

    def _shape(self, bins: int) -> Floats:
        """A box (half of the time), a ramp or a decay, with a peak of 1."""
        box = np.ones(bins)
        ramp, decay = np.arange(1, bins + 1) / bins, np.exp(-1.5 * np.arange(bins) / bins)
        shape: Floats = (box, box, ramp, decay)[self.rng.integers(4)]
        return shape

    def _change(self, kind: str, traffic: Floats, size: float) -> Floats:
        match kind:
            case "spike" | "bulk":
                return self._spike(traffic, size)
            case "packet-flood" | "scan":  # half of them from many nodes, or to many
                fan = self._fan(
                    traffic, size, self.origins if kind == "scan" else self.destinations
                )
                return fan if fan.any() and self.rng.integers(2) else self._spike(traffic, size)
            case "many-to-one":
                return self._fan(traffic, size, self.destinations)
            case "one-to-many":
                return self._fan(traffic, size, self.origins)
            case "shift":
                return self._shift(traffic, size)
            case "drop":
                ends = (self.origins, self.destinations)[self.rng.integers(2)]
                return -self._take(traffic, size, ends)
        factor = _NETWORK_WIDE_BOOST * size / float(traffic.sum(axis=1).max())
        return traffic * (factor if self.rng.random() < 0.5 else -min(factor, 0.9))

    def _spike(self, traffic: Floats, size: float) -> Floats:
        change = np.zeros_like(traffic)
        change[:, self.rng.choice(np.flatnonzero(traffic.any(axis=0)))] = size
        return change

    def _fan(self, traffic: Floats, size: float, ends: Ints) -> Floats:
        """A rise on three or more of the flows that share an end."""
        change, live = np.zeros_like(traffic), traffic.any(axis=0)
        hubs = np.flatnonzero(np.bincount(ends[live]) >= 3)
        if len(hubs):
            members = self.rng.permutation(np.flatnonzero(live & (ends == self.rng.choice(hubs))))
            members = members[: self.rng.integers(max(3, len(members) // 3), len(members) + 1)]
            # From an even flood to one that leans towards the flows that are large already.
            weights = traffic[:, members].mean(axis=0) ** self.rng.uniform(0, 0.5)
            weights *= self.rng.lognormal(0, 0.3, len(members))
            change[:, members] = size * weights / weights.sum()
        return change

    def _take(self, traffic: Floats, size: float, groups: Ints) -> Floats:
        """Between 40% and all of the traffic of a group of flows that carries about `size`."""
        peaks = np.bincount(groups, traffic.max(axis=0))
        live = np.flatnonzero(peaks)
        distance = np.abs(np.log(0.7 * peaks[live] / size))
        group = self.rng.choice(live[distance <= distance.min() + 0.5])
        taken: Floats = traffic * (groups == group) * np.clip(size / peaks[group], 0.4, 1)
        return taken

    def _shift(self, traffic: Floats, size: float) -> Floats:
        """Part of one flow leaves by another destination."""
        columns = np.arange(traffic.shape[1])
        change = -self._take(traffic, size, columns)
        old = change.min(axis=0).argmin()
        others = traffic.any(axis=0) & (self.origins == self.origins[old]) & (columns != old)
        if not others.any():
            return np.zeros_like(traffic)
        change[:, self.rng.choice(columns[others])] = -change[:, old]
        return change
