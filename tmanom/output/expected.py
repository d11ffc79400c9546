"""The file of `--expected`: observed, expected and a band for each flow, or link, and bin."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tmanom.arrays import pick
from tmanom.detector.model import Scored
from tmanom.files import atomic_path
from tmanom.output.records import spreadsheet_safe
from tmanom.study.band import Band
from tmanom.traffic.matrix import TrafficMatrix, columns_of

RATES = ("observed_bps", "expected_bps", "lower_bps", "upper_bps")
_BLOCK_CELLS = 500_000  # held at once


@contextmanager
def writing_expected(
    path: Path | None, traffic: TrafficMatrix
) -> Iterator[Callable[[Scored], None] | None]:
    """Yield what takes the scored parts of `traffic` in order; None if there is no `path`.

    The file is CSV if its name says so, else Parquet, and appears once the block has succeeded.
    """
    if path is None:
        yield None
        return
    rows = _Rows(traffic, as_text=path.suffix.lower() == ".csv")
    with atomic_path(path) as partial, rows.writer(partial) as writer:

        def write(scored: Scored) -> None:
            for table in rows.tables(scored):
                writer.write_table(table)

        yield write


class _Rows:
    def __init__(self, traffic: TrafficMatrix, *, as_text: bool) -> None:
        self._flows, self._as_text = traffic.flows, as_text
        self._band: Band | None = None
        self._ends = [
            pa.array(map(spreadsheet_safe, names) if as_text else names, pa.string())
            for names in zip(*traffic.flows, strict=True)
        ]
        time = pa.string() if as_text else pa.timestamp("us", "UTC")
        names = [("origin", pa.string()), ("destination", pa.string())]
        self._schema = pa.schema(
            [("timestamp", time), *names, *((name, pa.float32()) for name in RATES)]
        )

    def writer(self, path: Path) -> pyarrow.csv.CSVWriter | pyarrow.parquet.ParquetWriter:
        if self._as_text:
            return pyarrow.csv.CSVWriter(str(path), self._schema)
        repeated = self._schema.names[: -len(RATES)]
        return pyarrow.parquet.ParquetWriter(path, self._schema, use_dictionary=repeated)  # type: ignore[arg-type]

    def tables(self, scored: Scored) -> Iterator[pa.Table]:
        """A row for each flow in each scored bin. What is not known is null."""
        width, model = len(self._flows), scored.model
        band = self._band = self._band or Band(width, model.total)
        columns, height = columns_of(self._flows, model.flows), max(1, _BLOCK_CELLS // width)
        for first in range(0, len(scored.q), height):
            rows = slice(first, first + height)
            if not (kept := ~np.isnan(scored.q[rows])).any():
                continue
            observed = scored.traffic.values[rows][kept]
            expected = pick(scored.expected(rows)[0][kept].astype(np.float32), columns, np.nan)
            limits = band.advance(observed, expected, scored.q[rows][kept] > model.limit)
            starts = scored.traffic.times[rows][kept]
            times = [time.isoformat() for time in starts] if self._as_text else list(starts)
            bins, flows = np.divmod(np.arange(observed.size), width)
            yield pa.table(
                [
                    pa.array(times, self._schema.types[0]).take(bins),
                    *(names.take(flows) for names in self._ends),
                    *(
                        pa.array(rates.ravel(), from_pandas=True)
                        for rates in (observed, expected, *limits)
                    ),
                ],
                schema=self._schema,
            )
