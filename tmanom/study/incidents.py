"""Seeded incidents of known kind, place and size, added to any traffic matrix."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import UsageError
from tmanom.study.abrupt import AbruptChanges
from tmanom.study.counts import LOADS, following_bits, per_unit
from tmanom.study.subtle import SLOW_KINDS, SUBTLE_MINUTES, SubtleChanges
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure

KINDS = ("spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide")
SUITES = {"abrupt": KINDS, "subtle": tuple(SUBTLE_MINUTES), "floods": tuple(LOADS)}
# Without its measure, each of these would be a mere spike.
NEEDS: dict[str, Measure] = {"packet-flood": "packets", "scan": "flows", "bulk": "packets"}
SIZES = (0.02, 0.2)  # shares of the network's usual total
SPACING = pd.Timedelta(hours=8)
TRUTH_COLUMNS = ("start", "end", "kind", "flows", "size_bps", "measure", "size")
_MINUTES = {"spike": (5, 120)} | dict.fromkeys((*KINDS[1:], *LOADS), (15, 180)) | SUBTLE_MINUTES
_SLOW_SPACING = pd.Timedelta(hours=30)  # an incident fills at most two fifths of its slot
SUBTLE_TRIES = 20  # few hours of the day suit a ceiling
MIN_BINS_EACH = 4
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
    room = (len(matrix) - first) // MIN_BINS_EACH
    slots = min(room, max(1, (len(matrix) - first) // matrix.bins_in(spacing)))
    fill = count is None
    if count is None:
        count = slots
    elif count > room:
        raise UsageError(f"{count} incidents do not fit in this span. Ask for at most {room}.")
    matrix = matrix if in_place else copy_of(matrix)

    rng = np.random.default_rng(seed)
    ends = ends_of(matrix)
    totals = {kind: _sampled_total(matrix.in_measure(measure_of(kind))) for kind in kinds}
    turns = [kinds[k] for _ in range(0, count, len(kinds)) for k in rng.permutation(len(kinds))]
    slow = math.ceil(_SLOW_SPACING / (spacing if fill else SPACING))
    taken = np.cumsum([0, *(slow if kind in SLOW_KINDS else 1 for kind in turns[:count])])
    if fill:
        taken = taken[: max(2, np.count_nonzero(taken <= slots))]
    edges = np.linspace(first, len(matrix), taken[-1] + 1).astype(int)[taken]
    incidents = []
    for kind, start, stop in zip(turns, edges, edges[1:], strict=False):
        size = totals[kind] * log_uniform(rng, *sizes)
        if incident := _in_slot(matrix, kind, range(start, stop), size=size, ends=ends, rng=rng):
            incidents.append(incident)
    return matrix, incidents


def measure_of(kind: str) -> Measure:
    return LOADS[kind].measure if kind in LOADS else "bits"


def _sampled_total(matrix: TrafficMatrix) -> float:
    return replace(matrix, values=matrix.values[:: 1 + len(matrix) // _SAMPLED_BINS]).usual_total


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def copy_of(matrix: TrafficMatrix) -> TrafficMatrix:
    estimates = None if matrix.estimates is None else matrix.estimates.copy()
    measures = {name: cells.copy() for name, cells in matrix.measures.items()}
    # Without the link loads, which would make a collector's fault of whatever is injected.
    return replace(
        matrix, values=matrix.values.copy(), estimates=estimates, measures=measures, loads=None
    )


def ends_of(matrix: TrafficMatrix) -> tuple[Ints, Ints]:
    """Each flow's origin as a number, and its destination."""
    origins, destinations = (
        np.unique(names, return_inverse=True)[1] for names in zip(*matrix.flows, strict=True)
    )
    return origins, destinations


def _in_slot(
    matrix: TrafficMatrix,
    kind: str,
    slot: range,
    *,
    size: float,
    ends: tuple[Ints, Ints],
    rng: np.random.Generator,
) -> Incident | None:
    """One incident in the middle of a slot of bins, clear of its neighbours."""
    starts = np.arange(slot.start + len(slot) // 4, slot.start + len(slot) // 2 + 1)
    starts = starts[matrix.present[starts]]
    if not len(starts):
        return None
    changes: AbruptChanges | SubtleChanges = AbruptChanges(ends, rng)
    if kind in SUBTLE_MINUTES:
        recent = matrix.rows(starts[0] - matrix.bins_in("1D"), starts[0] + 1).values
        changes = SubtleChanges(recent, ends, rng)
    shortest = matrix.bins_in(f"{_MINUTES[kind][0]}min") if kind in SLOW_KINDS else 0
    for _ in range(SUBTLE_TRIES if kind in SUBTLE_MINUTES else 1):
        start = int(rng.choice(starts))
        span = pd.Timedelta(minutes=log_uniform(rng, *_MINUTES[kind]))
        bins = min(matrix.bins_in(span), len(slot) * 2 // 5)
        rows, change = slice(start, start + bins), partial(changes.of, kind, size)
        if size and bins >= shortest and (found := plant(matrix, kind, rows, change, rng)):
            return found
    return None


def plant(
    matrix: TrafficMatrix,
    kind: str,
    rows: slice,
    change_of: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Incident | None:
    """Change `rows` of every measure in place; None if there is nothing to change.

    `change_of` maps their traffic in the kind's measure, bins by flows, to what is added.
    """
    own = matrix.in_measure(measure_of(kind)).values[rows]
    measured = ~np.isnan(own + matrix.values[rows])
    traffic = np.where(measured, own, 0).astype(np.float64)
    if not traffic.any():
        return None
    change = change_of(traffic)
    if kind == "shift":  # half of a shift would be another kind
        change[~measured[:, change.any(axis=0)].all(axis=1)] = 0
    change *= measured
    if not change.any():
        return None
    changes: dict[Measure, Floats]
    if kind in LOADS:
        changes = {name: change * factor for name, factor in per_unit(LOADS[kind], rng).items()}
    else:
        changes = {
            name: following_bits(counts[rows], traffic, change)
            for name, counts in matrix.measures.items()
        } | {"bits": change}
    # Estimates change too: an incident that only one view held would be too easy to find.
    for name, cells in {**matrix.measures, "bits": matrix.values}.items():
        for target in (cells, matrix.estimates if name == "bits" else None):
            if target is not None:
                target[rows] = np.maximum(target[rows] + changes[name], 0)
    return _described(matrix, kind, rows.start, change, changes["bits"])


def _described(
    matrix: TrafficMatrix, kind: str, start: int, change: Floats, bits: Floats
) -> Incident:
    def size(cells: Floats) -> float:
        return float(np.abs(cells).sum(axis=1).max()) / (2 if kind == "shift" else 1)

    moved = np.abs(change)
    rows, by_flow = start + np.flatnonzero(moved.any(axis=1)), moved.sum(axis=0)
    columns = np.argsort(-by_flow, kind="stable")[: np.count_nonzero(by_flow)]
    return Incident(
        kind=kind,
        start=matrix.time_of(int(rows[0])),
        end=matrix.time_of(int(rows[-1]) + 1),
        flows=tuple(matrix.flows[column] for column in columns),
        size_bps=size(bits),
        measure=measure_of(kind),
        size=size(change),
    )
