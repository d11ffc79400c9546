"""The canonical file: `timestamp` (bin start, UTC), then `ORIGIN->DESTINATION` in bit/s.

Any other measures follow, as `ORIGIN->DESTINATION (packets/s)` and `... (flows/s)`.
A plain series is headed by its name alone.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from tmanom.errors import UsageError
from tmanom.files import atomic_path
from tmanom.ingest.tables.parquet import Stamp
from tmanom.output.records import csv_text
from tmanom.traffic.matrix import TrafficMatrix

_GROUP_CELLS = 4_000_000
_MIN_GROUP_ROWS = 2048  # each group repeats every column's metadata, which slows reading


def check_target(path: Path) -> None:
    """Refuse a name that promises another format, before any long work is done."""
    if path.suffix.lower() not in (".parquet", ".pq", ".csv"):
        raise UsageError(f"cannot tell the format of {path}. End its name in .parquet or .csv.")


def write_traffic(
    matrix: TrafficMatrix,
    path: Path,
    *,
    note: str | None = None,
    estimated: bool = False,
    partial_bins: Iterable[int] = (),
    reordered: bool = False,
) -> None:
    """Write Parquet, with `note` in its metadata, or CSV if `path` ends in .csv.

    A missing cell is null, and a bin that is wholly missing has no row.
    """
    check_target(path)
    names = [name for own in matrix.columns().values() for name in own]
    # The lowest version that can hold it. A reader of version 1 would take links for flows.
    version = {"flows": 2 if matrix.measures else 1, "links": 2, "series": 3}[matrix.network]
    stamp = Stamp(
        step_seconds=matrix.step.total_seconds(),
        note=note,
        version=version,
        links=matrix.network == "links",
        estimated=estimated,
        partial_bins=sorted(partial_bins),
        reordered=reordered,
        series=len(matrix.flows) if matrix.network == "series" else 0,
    )
    schema = pa.schema(
        [pa.field("timestamp", pa.timestamp("us", "UTC"))]
        + [pa.field(name, pa.float32()) for name in names]
    )
    with atomic_path(path) as partial:
        if path.suffix.lower() == ".csv":
            _write_csv(matrix, schema, partial)
            return
        with pq.ParquetWriter(
            partial,
            schema,
            use_dictionary=False,
            write_statistics=["timestamp"],
            store_schema=False,
        ) as writer:
            writer.add_key_value_metadata(stamp.as_metadata())
            for group in _row_groups(matrix, schema):
                writer.write_table(group)


def _write_csv(matrix: TrafficMatrix, schema: pa.Schema, path: Path) -> None:
    with path.open("wb") as file:
        file.write(csv_text(schema.names, []).encode())
        for group in _row_groups(matrix, schema):
            times = group.column(0).to_pandas().dt.strftime("%Y-%m-%dT%H:%M:%SZ")
            group = group.set_column(0, "timestamp", pa.array(times))
            csv.write_csv(group, file, csv.WriteOptions(include_header=False, quoting_style="none"))


def _row_groups(matrix: TrafficMatrix, schema: pa.Schema) -> Iterator[pa.Table]:
    present = np.flatnonzero(matrix.present)
    height = max(_MIN_GROUP_ROWS, _GROUP_CELLS // len(matrix.flows))
    for first in range(0, len(present), height):
        rows = present[first : first + height]
        cells = [
            pa.array(column, from_pandas=True)
            for measure in matrix.columns()
            for column in np.asfortranarray(matrix.in_measure(measure).values[rows]).T
        ]
        yield pa.table([pa.array(matrix.times[rows]), *cells], schema=schema)
