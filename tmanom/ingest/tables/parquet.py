"""Parquet files. A wide one goes into the matrix a tile at a time, with no second copy."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tmanom.arrays import Floats
from tmanom.ingest.files.documents import Document
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import beside_bits
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.parsing.units import BPS, split_unit
from tmanom.ingest.readings import Readings, Tile, Wide
from tmanom.ingest.tables.headings import Headings, read_headings
from tmanom.parallel import cores, in_parallel, runs

FORMAT_VERSION = 2  # adds packets, flows and links; a file of flows' bits is still written as 1
_KEY = "tmanom"
# Damage to the description that pandas keeps in the metadata shows as any of the built-in ones.
_FAULTS = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError)
_MAX_STEP_SECONDS = 366 * 86_400
_TILE_CELLS = 500_000
_SHORT_ROWS = 24  # a file of no more is read at once
_SHORT_COLUMNS = 64  # at a time; Arrow's readers of more fall out of the processor's cache
_MAX_READERS = 4  # each holds the schema, which is large in a wide file


@dataclass(frozen=True)
class Stamp:
    """What the metadata of a canonical file says."""

    step_seconds: float
    note: str | None = None
    version: int = 1
    links: bool = False  # its columns are links
    estimated: bool = False  # its flows were estimated from link loads

    def as_metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps(asdict(self))}


def _states_unit(heading: str) -> bool:
    return heading.endswith((")", "]", "pps", "fps", "/s")) or bool(split_unit(heading)[1])


class ParquetSource:
    """An open file. Opening a wide one takes as long as reading a few of its rows."""

    def __init__(self, document: Document, file: pq.ParquetFile) -> None:
        self._document, self._file, self._metadata = document, file, file.metadata
        schema = file.schema_arrow
        self._names, self._types = schema.names, schema.types
        self.names_flows = any("->" in name for name in self._names)
        self.stamp = self._read_stamp()

    def read(
        self,
        options: ReadOptions,
        since: pd.Timestamp | None = None,
        until: pd.Timestamp | None = None,
    ) -> Readings:
        """Of a wide file, the row groups far from `since` to `until` are not read."""
        name, names = self._document.name, self._names
        if self.stamp:  # the flags that describe other sources do not apply
            options = ReadOptions(measures=["bits", *beside_bits(options)])
        if self.stamp and self.stamp.estimated:
            note = (
                "%s: its flows are estimated from link loads, not measured, so a change in one "
                "is spread over others. To find anomalies, give the loads with --links."
            )
            note_once(logging.WARNING, note, name)
        if not self._is_plain():
            from tmanom.ingest.tables.traffic import TableReader

            with _reporting_damage(self._document):
                table = self._file.read()
                table.validate(full=True)  # its text is not checked as it is read
                frame = table.to_pandas()
            return TableReader(options).read_frame(frame, name)
        check_size(self._metadata.num_rows, len(names) - 1)
        headings = read_headings(names, options, name)
        with _reporting_damage(self._document):
            cells = self._file.read([names[headings.times[0]]]).column(0).to_pandas()
        times = read_times(cells, options, name).starts
        wanted = np.ones(len(times), dtype=bool)
        margin = pd.Timedelta(days=1)  # the grid may move a time, or merge it into a longer bin
        if since is not None:
            wanted &= times >= since - margin
        if until is not None:
            wanted &= times < until + margin
        step = pd.Timedelta(seconds=self.stamp.step_seconds) if self.stamp else None

        def wide(own: Headings) -> Wide:
            columns = [names[position] for position in own.values]
            values: Floats | Callable[[], Iterator[Tile]] = partial(self._tiles, columns, wanted)
            if len(times) <= _SHORT_ROWS:
                values = self._rows(columns)
            return Wide(name, times, own.flows, values, BPS if self.stamp else own.units[0], step)

        beside = headings.measures.items()
        return replace(
            wide(headings),
            measures={measure: wide(own) for measure, own in beside},
            of_links=bool(self.stamp and self.stamp.links),
        )

    def _is_plain(self) -> bool:
        """One column of times, and the rest bare numbers under `A->B`."""
        kinds = zip(self._names, self._types, strict=True)
        numbers = [pa.float32(), pa.float64(), pa.int32(), pa.int64(), pa.uint64()]
        others = [
            kind
            for name, kind in kinds
            if "->" not in name or kind not in numbers or (not self.stamp and _states_unit(name))
        ]
        return self.names_flows and len(others) == 1 and pa.types.is_timestamp(others[0])

    def _rows(self, names: list[str]) -> Floats:
        with _reporting_damage(self._document):
            parts = (names[each] for each in runs(len(names), _SHORT_COLUMNS))
            return np.hstack([_cells(self._file.read(each, use_threads=False)) for each in parts])

    def _tiles(self, names: list[str], wanted: np.ndarray) -> Iterator[Tile]:
        places, stop = [], 0
        for group in range(self._metadata.num_row_groups):
            height = self._metadata.row_group(group).num_rows
            rows, stop = slice(stop, stop + height), stop + height
            across = runs(len(names), _TILE_CELLS // max(1, height)) if wanted[rows].any() else []
            places += [(group, rows, columns) for columns in across]

        def read(job: tuple[pq.ParquetFile, tuple[int, slice, slice]]) -> Tile:
            file, (group, rows, columns) = job
            table = file.read_row_group(group, names[columns], use_threads=False)
            return rows, columns, _cells(table)

        # Arrow's own threads gain nothing on columns this short. Each of ours needs its own file.
        count = min(cores(), _MAX_READERS, len(places))
        with ExitStack() as stack, _reporting_damage(self._document):
            opened = (_opened(self._document, self._metadata) for _ in range(count))
            files = [stack.enter_context(each) for each in opened]
            for turn in runs(len(places), count):
                yield from in_parallel(read, zip(files, places[turn], strict=False))

    def _read_stamp(self) -> Stamp | None:
        text = (self._metadata.metadata or {}).get(_KEY.encode())
        if text is None:
            return None
        try:
            fields = json.loads(text)
            if fields["version"] > FORMAT_VERSION:
                raise self._document.error(
                    f"it is in format {fields['version']}, and this tmanom reads up to "
                    f"{FORMAT_VERSION}. Upgrade tmanom."
                )
            if not 0 < fields["step_seconds"] <= _MAX_STEP_SECONDS:
                raise ValueError(fields)
            marks = (bool(fields.get(name)) for name in ("links", "estimated"))
            step = float(fields["step_seconds"])
            return Stamp(step, fields.get("note"), fields["version"], *marks)
        except (ValueError, KeyError, TypeError) as error:
            raise self._document.damaged("its metadata is unreadable") from error


@contextmanager
def open_parquet(document: Document) -> Iterator[ParquetSource]:
    """The readings of a long file open it again when their cells are asked for."""
    with ExitStack() as stack:
        with _reporting_damage(document):
            source = ParquetSource(document, stack.enter_context(_opened(document)))
        yield source


def _opened(document: Document, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    content = document.content
    source = pa.BufferReader(content) if isinstance(content, bytes) else content
    return pq.ParquetFile(source, metadata=metadata)


@contextmanager
def _reporting_damage(document: Document) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise document.damaged(error) from error


def _cells(table: pa.Table) -> Floats:
    if not len(table):
        return np.empty(table.shape, np.float32)
    [batch] = table.combine_chunks().to_batches()
    cells: Floats = batch.to_tensor(null_to_nan=True).to_numpy()
    return cells
