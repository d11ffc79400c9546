"""How the rates of one bin are packed, and the lists of flows that give them their order."""

import json
import zlib
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.monitor.state.store import Store, seconds
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of

_CELL = "<f4"


class PackedBin(NamedTuple):
    start: int
    layout: int
    rates: bytes  # compressed: a rate for each flow of the layout, then any estimates likewise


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
        # A dict keeps each layout's order, which makes the sort quick.
        return tuple(sorted(dict.fromkeys(chain(*self._layouts.values()))))

    def pack(self, traffic: TrafficMatrix) -> list[PackedBin]:
        """The bins in which anything was measured."""
        if not len(traffic) or not traffic.present.any():
            return []
        layout = self._layout_for(traffic.flows)
        traffic = traffic.in_measure("bits").with_flows(self._layouts[layout])
        sheets = [sheet for sheet in (traffic.values, traffic.estimates) if sheet is not None]
        packed = []
        for row in np.flatnonzero(traffic.present).tolist():
            rates = np.array([sheet[row] for sheet in sheets], _CELL).tobytes()
            packed.append(PackedBin(seconds(traffic.time_of(row)), layout, zlib.compress(rates, 1)))
        return packed

    def unpack(self, layout: int, rates: bytes) -> tuple[Ints, Floats]:
        """The bin's columns among `flows`, and a row of rates with perhaps one of estimates."""
        if layout not in self._columns:
            self._columns[layout] = columns_of(self._layouts[layout], self.flows)
        columns = self._columns[layout]
        return columns, np.frombuffer(zlib.decompress(rates), _CELL).reshape(-1, len(columns))

    def forget_unused(self) -> None:
        used = " UNION ".join(
            f"SELECT layout FROM {table}" for table in ("bins", "share_bins", "counts")
        )
        if self._store.sql(f"DELETE FROM layouts WHERE id NOT IN ({used})").rowcount:
            self._load()

    def _layout_for(self, flows: tuple[Flow, ...]) -> int:
        """Flows come and go from file to file, and a layout for each set would never end."""
        wanted = set(flows)
        if fitting := [key for key, known in self._layouts.items() if wanted.issubset(known)]:
            return min(fitting, key=lambda key: len(self._layouts[key]))
        wider = sorted(wanted.union(*list(self._layouts.values())[-1:]))
        self._store.sql("INSERT INTO layouts (flows) VALUES (?)", [json.dumps(wider)])
        self._load()
        return max(self._layouts)
