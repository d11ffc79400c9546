"""Readings of one flow at one time that come more than once."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.ingest.grid.steps import timestamp
from tmanom.ingest.readings import Wide
from tmanom.ingest.rejects import refuse
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)


def without_duplicates(table: Wide) -> Wide:
    """One row for each time. Cells on which the rows disagree are refused."""
    if len(table.times) == 1 or table.times.is_unique:
        return table
    rows = pd.DataFrame(table.dense()).groupby(table.times)
    low, high = rows.min(), rows.max()
    if (differs := low < high).any(axis=None):
        refuse(
            table.name,
            f"{table.name}: the time {differs.any(axis=1).idxmax()} has duplicate rows with "
            "different values. Keep one; if the clocks went back then, give --timezone.",
            int(differs.to_numpy().sum()),
        )
    else:
        first = table.times[table.times.duplicated()][0]
        log.warning("%s: the time %s has a duplicate row; each counts once.", table.name, first)
    return replace(table, times=pd.DatetimeIndex(high.index), values=high.mask(differs).to_numpy())


def last_of_each(
    times: Ints,
    columns: Ints,
    values: Floats,
    sources: Ints,
    flows: Sequence[Flow],
    names: Sequence[str],
) -> Bools:
    """Which readings to keep, of those sorted by flow, time and source.

    A later source overrules an earlier one, and one that disagrees with itself is refused.
    `columns` and `sources` are positions in `flows` and `names`.
    """

    def describe(row: np.intp) -> str:
        return f"{names[sources[row]]}: {flows[columns[row]]} at {timestamp(times[row])}"

    is_last = np.ones(len(times), dtype=bool)
    is_last[:-1] = (np.diff(times) != 0) | (np.diff(columns) != 0)
    if is_last.all():
        return is_last
    differs = ~is_last[:-1] & (np.diff(values) != 0)
    conflicts = np.flatnonzero(differs & (np.diff(sources) == 0))
    for source in np.unique(sources[conflicts]):
        own = conflicts[sources[conflicts] == source]
        refuse(
            names[source],
            f"{describe(own[0])} has duplicate rows with different values. Keep one of them, or "
            "give --bytes-column to sum flow records, or --timezone if the clocks went back then.",
            len(own),
        )
    if len(conflicts):
        cells = np.cumsum(is_last) - is_last
        return is_last & ~np.isin(cells, cells[conflicts])
    if differs.any():
        log.warning("%s differs in a later file, which is used.", describe(differs.argmax()))
    else:
        log.warning("%s has a duplicate row; each counts once.", describe(is_last.argmin()))
    return is_last
