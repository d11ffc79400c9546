"""What is zero, what is missing and what is unfinished in bins summed from flow records."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.ingest.grid.steps import check_strays, microseconds
from tmanom.ingest.limits import check_size
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure

_THIN_SHARE = 0.1  # of the usual total
_RISING_SHARE = 0.9  # of the next bin; under this, collection is still starting up


def add_up(parts: Sequence[TrafficMatrix]) -> TrafficMatrix:
    """The sum of matrices on one grid. A cell is missing only if it is missing in all of them."""
    step = parts[0].step
    start, end = min(part.start for part in parts), max(part.end for part in parts)
    flows = tuple(sorted({flow for part in parts for flow in part.flows}))
    check_strays(np.unique(np.concatenate([microseconds(part.times) for part in parts])))
    check_size((end - start) // step, len(flows))
    values = np.full(((end - start) // step, len(flows)), np.nan, dtype=np.float32)
    measures = {measure: values.copy() for part in parts for measure in part.measures}
    total = TrafficMatrix(start, step, flows, values, measures=measures)
    for part in parts:
        rows = slice(first := total.row_at(part.start), first + len(part))
        add_cells(total, (rows, columns_of(part.flows, flows)), part.values, part.measures)
    return total


def add_cells(
    total: TrafficMatrix,
    place: tuple[int | slice, Ints],
    bits: Floats,
    measures: Mapping[Measure, Floats],
) -> None:
    """Add in place. A count is missing if any of the traffic in its cell was not counted."""
    before = total.values[place]
    for measure, sheet in total.measures.items():
        so_far, more = sheet[place], measures.get(measure, np.full_like(bits, np.nan))
        is_partial = (np.isnan(so_far) & (before > 0)) | (np.isnan(more) & (bits > 0))
        sheet[place] = np.where(is_partial, np.nan, _known_sum(so_far, more))
    total.values[place] = _known_sum(before, bits)


def _known_sum(one: Floats, other: Floats) -> Floats:
    return np.where(np.isnan(one), other, one + np.nan_to_num(other))


def fill_zeros(traffic: TrafficMatrix, *, origins_report: bool = True) -> None:
    """Where an origin reported, its flows without a record had no traffic; do so in place.

    If the origins are not the exporters, any record shows that the whole bin was reported.
    """
    first = 0
    for _, flows in groupby(traffic.flows, lambda flow: origins_report and flow.origin):
        own = slice(first, first := first + len(list(flows)))
        is_idle = ~(traffic.values[:, own] > 0)
        for sheet in (traffic.values, *traffic.measures.values()):
            missing = np.isnan(sheet[:, own])
            sheet[:, own][missing & is_idle & ~missing.all(axis=1, keepdims=True)] = 0


def whole_bins(traffic: TrafficMatrix) -> TrafficMatrix:
    """Without the bins at either end that the records may cover only in part.

    Long flows reach back to before the collector's first file, and leave thin bins there. The last
    bin lacks the flows that the routers have yet to export.
    """
    totals = np.asarray(np.nansum(traffic.values, axis=1))
    is_thin = totals < _THIN_SHARE * np.median(totals[traffic.present])
    first = int(np.argmin(is_thin))
    while first + 1 < len(totals) and totals[first] < _RISING_SHARE * totals[first + 1]:
        first += 1
    *earlier, last = np.flatnonzero(traffic.present).tolist()
    while earlier and earlier[-1] < last - 1 and is_thin[last]:  # an exporter's clock is ahead
        last = earlier.pop()
    return traffic.rows(first, last) if first < last else traffic
