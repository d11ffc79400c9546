"""Sets that keep one matrix in each file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import InputError, UsageError
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.times import parse_times
from tmanom.ingest.parsing.units import Unit, find_unit
from tmanom.ingest.readings import Wide
from tmanom.traffic.matrix import Flow
from tmanom.traffic.quantities import parse_duration


class Snapshot(NamedTuple):
    name: str
    time: str
    pairs: Sequence[tuple[str, str]]  # a pair that is absent carried nothing
    values: Floats
    unit: Unit | None
    step: pd.Timedelta | None


class Snapshots:
    """Gathers tens of thousands of small matrices, keeping only the numbers of each."""

    def __init__(self) -> None:
        self._column_of: dict[tuple[str, str], int] = defaultdict(lambda: len(self._column_of))
        self._groups: dict[object, list[tuple[Snapshot, Ints]]] = defaultdict(list)

    def add(self, snapshot: Snapshot) -> None:
        columns = np.fromiter(map(self._column_of.__getitem__, snapshot.pairs), np.int32)
        group = self._groups[snapshot.unit, snapshot.step]
        group.append((snapshot._replace(pairs=()), columns))
        check_size(len(group), len(self._column_of))

    def tables(self, options: ReadOptions) -> Iterator[Wide]:
        flows = self._all_flows()
        for group in self._groups.values() if flows else ():
            values = np.zeros((len(group), len(flows)), dtype=np.float32)
            for row, (snapshot, columns) in zip(values, group, strict=True):
                if len(columns):
                    np.add.at(row, columns, snapshot.values)
                else:  # a file with no demand at all is a bin that was not measured
                    row[:] = np.nan
            first = group[0][0]
            name = first.name + (f" and {len(group) - 1} more" if group[1:] else "")
            cells = pd.Series([each.time for each, _ in group], [each.name for each, _ in group])
            times = parse_times(cells.rename_axis("file"), options, name)
            yield Wide(name, times, flows, values, first.unit, first.step)

    def _all_flows(self) -> list[Flow]:
        """The pairs that were listed, in the order of their columns, and then the silent ones."""
        nodes = sorted({node for pair in self._column_of for node in pair})
        check_size(1, len(nodes) ** 2)
        has_self_pairs = any(origin == destination for origin, destination in self._column_of)
        pairs = product(nodes, nodes) if has_self_pairs else permutations(nodes, 2)
        return [Flow(*pair) for pair in dict.fromkeys([*self._column_of, *pairs])]


def stated_step(text: str | None, name: str) -> pd.Timedelta | None:
    """A bin's length as a file gives it: `5min`, `5 minutes`, or a number of seconds."""
    if not text:
        return None
    try:
        return parse_duration(text + "s" if text.strip().isdigit() else text, "")
    except UsageError:
        raise InputError(
            f"{name}: {text!r} is not a bin's length. Write one such as 5min."
        ) from None


def stated_unit(text: str | None, options: ReadOptions, name: str) -> Unit | None:
    unit = find_unit(text or "")
    if text and not unit and not options.unit:
        raise InputError(f"{name}: its unit, {text!r}, is not known. Give --unit.")
    return unit
