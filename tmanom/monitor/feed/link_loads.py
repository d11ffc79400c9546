"""The loads of --link-loads. The state keeps the last days, so a tick reads only what is new."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.files.paths import expand_sources, is_server
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.topology.link_loads import read_link_loads
from tmanom.monitor.messages import held_back
from tmanom.monitor.state import records
from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)

_STORED = "link-loads"
_READ_AGAIN = 6  # bins, since a poll may come late, or a line may have been half written
_NEWEST_FILES = 3  # are read whatever their times
_HEAD, _TAILS = 1 << 16, (1 << 20, 1 << 24)  # bytes of a long file of text


def stored_loads(store: Store) -> TrafficMatrix | None:
    return records.cached(store, _STORED, TrafficMatrix)


def on_grid(loads: TrafficMatrix | None, bins: TrafficMatrix, links: Sequence[Flow]) -> Floats:
    """Those bins by those links."""
    cells = np.full((len(bins), len(links)), np.nan, np.float32)
    if loads is not None and loads.step == bins.step:
        own = loads.between(bins.start, bins.end).with_flows(links)
        cells[max(bins.row_at(own.start), 0) :][: len(own)] = own.values
    return cells


class LinkLoadFeed:
    def __init__(self, store: Store, reading: ReadOptions, routing: Routing) -> None:
        self._store, self._reading, self._routing = store, reading, routing
        self._links = tuple(Flow(*link) for link in routing.links)
        self._held: TrafficMatrix | None = stored_loads(store)

    @property
    def end(self) -> pd.Timestamp | None:
        """Of the last bin that has loads."""
        if self._held is None or not len(rows := np.flatnonzero(self._held.present)):
            return None
        return self._held.time_of(int(rows[-1]) + 1)

    def beside(self, bins: TrafficMatrix) -> Floats:
        """Those bins by the routing's links."""
        return on_grid(self._held, bins, self._links)

    def pull(self, span: pd.Timedelta, until: pd.Timestamp, step: pd.Timedelta) -> None:
        """Hold the loads of that `span` before `until`, as far as they have come."""
        count = math.ceil(span / step)
        cells = np.empty((count, 0), np.float32)
        bins = TrafficMatrix(until - count * step, step, (), cells)
        loads = self.beside(bins)
        known = np.flatnonzero(~np.isnan(loads).all(axis=1))
        first = int(known[-_READ_AGAIN:][0]) if len(known) else 0
        with suppress(NoRowsError):
            fresh = self._read(bins.rows(first, count), loads[first])
            np.copyto(loads[first:], fresh, where=~np.isnan(fresh))
        self._held = TrafficMatrix(bins.start, step, self._links, loads)
        self._store.set_cached(_STORED, records.pack(self._held))

    def _read(self, bins: TrafficMatrix, first_held: Floats) -> Floats:
        source, files = str(self._reading.link_loads), list[Path]()
        if not (is_server(source) or self._reading.start):  # that counts through all the rows
            files = _written_since(expand_sources([source]), bins.start - _READ_AGAIN * bins.step)
        if len(files) == 1 and (loads := self._from_tail(files[0], bins, first_held)) is not None:
            return loads
        return read_link_loads(source, self._reading, bins, self._routing, files)

    def _from_tail(self, path: Path, bins: TrafficMatrix, first_held: Floats) -> Floats | None:
        """From the headings and last lines of a growing file, if those reach what is held.

        Reading 90 days of 74 links whole would add about 0.4 s to a tick of 1 s.
        """
        known = ~np.isnan(first_held)
        for size in _TAILS if known.any() and path.suffix in (".csv", ".tsv", ".txt") else ():
            with TemporaryDirectory(prefix="tmanom-") as folder, held_back() as notes:
                short = Path(folder, path.name)
                try:
                    if path.stat().st_size <= _HEAD + size:
                        return None
                    short.write_bytes(_both_ends(path, size))
                    loads = read_link_loads(path, self._reading, bins, self._routing, [short])
                except (InputError, OSError):  # the whole file then says what is wrong
                    continue
            if np.allclose(loads[0, known], first_held[known]):
                for note in notes:
                    log.log(note.levelno, "%s", note.getMessage().replace(str(short), str(path)))
                return loads
        return None


def _written_since(files: Sequence[Path], time: pd.Timestamp) -> list[Path]:
    """A file that was last written before a time holds no load after it."""
    written = {path: path.stat().st_mtime for path in files}
    least = min([time.timestamp(), *sorted(written.values())[-_NEWEST_FILES:]])
    return [path for path in files if written[path] >= least]


def _both_ends(path: Path, tail: int) -> bytes:
    with path.open("rb") as file:
        head = file.read(_HEAD) + file.readline(_HEAD)
        file.seek(-tail, 2)
        return head + file.read().partition(b"\n")[2]
