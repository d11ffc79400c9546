"""Parquet files. A wide one goes into the matrix a tile at a time, with no second copy."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tmanom.arrays import Bools, Floats
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.grid.steps import in_span, microseconds
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import FIELDS, beside_bits
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.parsing.units import BPS, split_unit
from tmanom.ingest.readings import Readings, Tile, Wide
from tmanom.ingest.tables.headings import MAX_LONG_COLUMNS, Headings, ends_bins, read_headings
from tmanom.ingest.tables.table import FrameTable
from tmanom.parallel import cores, in_parallel, runs
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

FORMAT_VERSION = 3  # 2 adds packets, flows and links, and 3 plain series
_KEY = "tmanom"
_NUMBERS = {pa.float32(), pa.float64(), pa.int32(), pa.int64(), pa.uint64()}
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
    version: int = 1  # the lowest that can hold the file, so that older releases read it
    links: bool = False  # its columns are links
    estimated: bool = False  # its flows were estimated from link loads
    series: int = 0  # how many plain series it has, if those are its columns
    partial_bins: Sequence[int] = ()  # Unix times of the bins that its source covered in part
    reordered: bool = False  # its source listed the flows in another order

    def as_metadata(self) -> dict[str, str]:
        return {_KEY: json.dumps(asdict(self))}


def recognises(document: Document) -> bool:
    return document.is_parquet


def read(document: Document, context: Context) -> Readings:
    """Of a wide file, the row groups far from the span asked for are not read."""
    with open_parquet(document) as file:
        schema, stamp = file.schema_arrow, _read_stamp(document, file.metadata)
        names, as_series = schema.names, context.options.series
        if stamp:  # the flags that describe other sources do not apply
            measures: list[str] = ["bits", *beside_bits(context.options)]
            context = replace(context, options=ReadOptions(measures=measures, series=as_series))
            _report_stamp(stamp, context)
        if not _is_wide(schema, as_series=bool(stamp and stamp.series) or as_series, stamp=stamp):
            from tmanom.ingest.tables.traffic import read_frame

            table = file.read()
            table.validate(full=True)  # its text is not checked as it is read
            return read_frame(table.to_pandas(), context)
        check_size(file.metadata.num_rows, (stamp and stamp.series) or len(names) - 1)
        if stamp and stamp.series:
            headings = _series_headings(names, stamp.series, context)
        else:
            headings = read_headings(FrameTable(tuple(names), pd.DataFrame()), context)
        cells = file.reader.read_all(column_indices=headings.times[:1]).column(0).to_pandas()
        times = read_times(cells, context).starts
        step = pd.Timedelta(seconds=stamp.step_seconds) if stamp else None

        def wide(own: Headings) -> Wide:
            values: Floats | Callable[[], Iterator[Tile]]
            if len(times) <= _SHORT_ROWS:
                pieces = (own.values[part] for part in runs(len(own.values), _SHORT_COLUMNS))
                values = np.hstack([_cells(file.reader.read_all(piece, False)) for piece in pieces])
            else:
                values = partial(_tiles, document, file.metadata, own.values, _near(times, context))
            unit = BPS if stamp else None
            found = Wide(document.name, times, own.flows, values, unit, step, is_final=bool(stamp))
            return replace(found, ends_bins=ends_bins(names, headings.times))

        counts: dict[Measure, Readings] = {
            name: wide(own) for name, own in headings.measures.items()
        }
        return replace(wide(headings), measures=counts, of_links=bool(stamp and stamp.links))


def _report_stamp(stamp: Stamp, context: Context) -> None:
    context.report.partial_bins.update(stamp.partial_bins)
    context.report.is_reordered |= bool(stamp.reordered)
    if stamp.note and str(stamp.note) not in context.report.notes:
        context.report.notes.append(str(stamp.note))
    if stamp.estimated:
        context.warn(
            "its flows are estimated from link loads, not measured, so a change in one is spread "
            "over others. To find anomalies, give the loads with --links."
        )


def _is_wide(schema: pa.Schema, *, as_series: bool, stamp: Stamp | None) -> bool:
    """One column of times, and the rest bare numbers under the names of flows or series."""
    names = schema.names
    is_named = as_series and (stamp is not None or len(names) > MAX_LONG_COLUMNS)
    others = [
        kind
        for name, kind in zip(names, schema.types, strict=True)
        if not (is_named or "->" in name)
        or kind not in _NUMBERS
        or (not stamp and (name.endswith((")", "]", "pps", "fps", "/s")) or split_unit(name)[1]))
    ]
    return len(others) == 1 < len(names) and pa.types.is_timestamp(others[0])


def _series_headings(names: list[str], count: int, context: Context) -> Headings:
    """They are known by their places, since a series may have any name."""
    series = [Flow(name) for name in names[1 : count + 1]]
    headings = Headings([0], [], list(range(1, count + 1)), [], series)
    for first in range(count + 1, len(names), count):
        measure = next((m for m in FIELDS if names[first].endswith(f" ({m}/s)")), None)
        own = replace(headings, values=list(range(first, first + count)), measures={})
        if measure == context.measure:
            return own
        if measure in beside_bits(context.options):
            headings.measures[measure] = own
    return headings


def _near(times: pd.DatetimeIndex, context: Context) -> Bools:
    margin = pd.Timedelta(days=1)  # the grid may move a time, or merge it into a longer bin
    since, until = context.since, context.until
    return in_span(microseconds(times), since and since - margin, until and until + margin)


def _tiles(
    document: Document, metadata: pq.FileMetaData, positions: list[int], wanted: Bools
) -> Iterator[Tile]:
    places, stop = [], 0
    for group in range(metadata.num_row_groups):
        height = metadata.row_group(group).num_rows
        rows, stop = slice(stop, stop + height), stop + height
        across = runs(len(positions), _TILE_CELLS // max(1, height)) if wanted[rows].any() else []
        places += [(group, rows, columns) for columns in across]

    def read_tile(job: tuple[pq.ParquetFile, tuple[int, slice, slice]]) -> Tile:
        file, (group, rows, columns) = job
        return rows, columns, _cells(file.reader.read_row_group(group, positions[columns], False))

    # Arrow's own threads gain nothing on columns this short. Each of ours needs its own file.
    count = min(cores(), _MAX_READERS, len(places))
    with ExitStack() as stack:
        files = [stack.enter_context(open_parquet(document, metadata)) for _ in range(count)]
        for turn in runs(len(places), count):
            yield from in_parallel(read_tile, zip(files, places[turn], strict=False))


def _read_stamp(document: Document, metadata: pq.FileMetaData) -> Stamp | None:
    if (text := (metadata.metadata or {}).get(_KEY.encode())) is None:
        return None
    try:
        fields = json.loads(text)
        if fields["version"] > FORMAT_VERSION:
            raise document.error(
                f"it is in format {fields['version']}, and this tmanom reads up to "
                f"{FORMAT_VERSION}. Upgrade tmanom."
            )
        if not 0 < fields["step_seconds"] <= _MAX_STEP_SECONDS:
            raise ValueError(fields)
        return Stamp(**{name: fields[name] for name in fields.keys() & Stamp.__annotations__})
    except (ValueError, KeyError, TypeError) as error:
        raise document.damaged("its metadata is unreadable") from error


@contextmanager
def open_parquet(
    document: Document, metadata: pq.FileMetaData | None = None
) -> Iterator[pq.ParquetFile]:
    content = document.content
    source = pa.BufferReader(content) if isinstance(content, bytes) else content
    try:
        with pq.ParquetFile(source, metadata=metadata) as file:
            yield file
    except MemoryError:  # Arrow's is one of the faults below, but no sign of damage
        raise
    except _FAULTS as error:
        raise document.damaged(error) from error


def _cells(table: pa.Table) -> Floats:
    if not len(table):
        return np.empty(table.shape, np.float32)
    [batch] = table.combine_chunks().to_batches()
    cells: Floats = batch.to_tensor(null_to_nan=True).to_numpy()
    return cells
