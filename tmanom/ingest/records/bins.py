"""What is zero, what is missing and what is unfinished in bins summed from flow records."""

import math
from collections.abc import Mapping
from itertools import groupby

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.ingest.context import Context
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import parse_zone

_THIN_SHARE = 0.1  # of the usual total
_RISING_SHARE = 0.9  # of the next bin; under this, collection is still starting up
_LATE_SHARE = 0.02  # of the bytes; a bin that lacks no more looks whole
_MAX_AWAITED_MINUTES = 120  # longer records come too late for any alarm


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
        own = slice(first, first + len(list(flows)))
        first = own.stop
        is_idle = ~(traffic.values[:, own] > 0)
        for sheet in (traffic.values, *traffic.measures.values()):
            missing = np.isnan(sheet[:, own])
            sheet[:, own][missing & is_idle & ~missing.all(axis=1, keepdims=True)] = 0


def usual_length(bytes_by_minutes: Mapping[int, float]) -> pd.Timedelta:
    """How long the records last that carry nearly all traffic. Until then, a bin lacks them."""
    lengths = sorted(minutes for minutes in bytes_by_minutes if minutes <= _MAX_AWAITED_MINUTES)
    sizes = np.cumsum([0.0, *(float(bytes_by_minutes[minutes]) for minutes in lengths)])
    return pd.Timedelta(minutes=[0, *lengths][np.argmax(sizes >= (1 - _LATE_SHARE) * sizes[-1])])


def note_partial_bins(traffic: TrafficMatrix, context: Context) -> None:
    """Report the bins at either end that the records may cover only in part.

    Long flows reach back to before the collector's first file, and leave thin bins there. The last
    bins lack the flows that the routers have yet to export.
    """
    totals = np.asarray(np.nansum(traffic.values, axis=1))
    is_thin = totals < _THIN_SHARE * np.median(totals[traffic.present])
    first = int(np.argmin(is_thin))
    while first + 1 < len(totals) and totals[first] < _RISING_SHARE * totals[first + 1]:
        first += 1
    *earlier, last = np.flatnonzero(traffic.present).tolist()
    while earlier and earlier[-1] < last - 1 and is_thin[last]:  # an exporter's clock is ahead
        last = earlier.pop()
    more = max(math.ceil(usual_length(context.report.record_lengths) / traffic.step) - 1, 0)
    first, last = max(first, int(np.argmax(traffic.present)) + more), last - more
    if first < last:
        partial = traffic.times[:first].append(traffic.times[last:])
        context.report.partial_bins.update(int(time.timestamp()) for time in partial)


def blank_repeated_hour(traffic: TrafficMatrix, context: Context) -> None:
    """Records come in no order, so those of an hour that came twice fit either of the two."""
    clock = traffic.clock(zone := parse_zone(context.options.timezone))
    repeated = np.flatnonzero(clock.tz_localize(zone, ambiguous="NaT").isna())
    if not np.isnan(traffic.values[repeated]).all():
        for cells in (traffic.values, *traffic.measures.values()):
            cells[repeated] = np.nan
        context.warn(
            "%s came twice as the clocks went back, and local times do not tell the two hours "
            "apart; both count as missing. Have the collector write UTC or Unix times.",
            clock[repeated[0]],
        )
