"""How the rates of one bin are packed, and the lists of flows that give them their order."""

import json
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.monitor.state.store import Store, seconds
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure

_CELL = "<f4"


class PackedBin(NamedTuple):
    start: int
    layout: int
    rates: bytes  # compressed: a rate for each flow of the layout, then any estimates likewise
    measures: dict[Measure, bytes]  # likewise


def _packed(rows: list[Floats]) -> bytes:
    return zlib.compress(np.array(rows, _CELL).tobytes(), 1)


class Layouts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._load()

    def _load(self) -> None:
        rows = self._store.sql("SELECT id, flows FROM layouts ORDER BY id")
        self._layouts: dict[int, tuple[Flow, ...]] = {
            key: tuple(map(Flow._make, json.loads(flows))) for key, flows in rows
        }
        self._columns: dict[int, Ints] = {}
        self.__dict__.pop("flows", None)

    @cached_property
    def flows(self) -> tuple[Flow, ...]:
        """Every flow that is known."""
        # Each layout is sorted, which a dict keeps and the sort then gains from.
        return tuple(sorted(dict.fromkeys(f for each in self._layouts.values() for f in each)))

    def pack(self, traffic: TrafficMatrix) -> Iterator[PackedBin]:
        """The bins in which anything was measured."""
        if not len(traffic) or not traffic.present.any():
            return iter(())
        layout = self._layout_for(traffic.flows)
        traffic = traffic.with_flows(self._layouts[layout])
        sheets = [each for each in (traffic.values, traffic.estimates) if each is not None]
        measures = traffic.measures
        return (
            PackedBin(
                seconds(traffic.time_of(row)),
                layout,
                _packed([each[row] for each in sheets]),
                {measure: _packed([cells[row]]) for measure, cells in measures.items()},
            )
            for row in np.flatnonzero(traffic.present).tolist()
        )

    def unpack(self, layout: int, rates: bytes) -> tuple[Ints, Floats]:
        """The bin's columns among `flows`, and a row of rates with perhaps one of estimates."""
        if layout not in self._columns:
            self._columns[layout] = columns_of(self._layouts[layout], self.flows)
        columns = self._columns[layout]
        return columns, np.frombuffer(zlib.decompress(rates), _CELL).reshape(-1, len(columns))

    def forget_unused(self) -> None:
        used = " UNION ".join(
            f"SELECT layout FROM {each}" for each in ("bins", "share_bins", "counts")
        )
        if self._store.sql(f"DELETE FROM layouts WHERE id NOT IN ({used})").rowcount:
            self._load()

    def _layout_for(self, flows: tuple[Flow, ...]) -> int:
        """Flows come and go from file to file, and a layout for each set would never end."""
        wanted = set(flows)
        if fitting := [key for key, each in self._layouts.items() if wanted.issubset(each)]:
            return min(fitting, key=lambda key: len(self._layouts[key]))
        wider = sorted(wanted.union(*list(self._layouts.values())[-1:]))
        self._store.sql("INSERT INTO layouts (flows) VALUES (?)", [json.dumps(wider)])
        self._load()
        return max(self._layouts)
