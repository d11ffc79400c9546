"""From any mix of sources to one traffic matrix."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tmanom.ingest.documents import Document, NoRowsError
from tmanom.ingest.grid import to_matrix
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parquet import ParquetSource
from tmanom.ingest.readings import Readings
from tmanom.ingest.sources import expand_sources
from tmanom.ingest.tables import read_frame
from tmanom.traffic.matrix import TrafficMatrix

__all__ = ["NoRowsError", "expand_sources", "read_traffic"]


def read_traffic(
    sources: Sequence[str | Path | pd.DataFrame],
    options: ReadOptions,
    *,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
) -> TrafficMatrix:
    """The traffic in `sources`, in the bins that start at or after `since` and before `until`."""
    from tmanom.ingest.delimited import read_table
    from tmanom.ingest.headings import is_header

    parts: list[Readings] = []
    for source in sources:
        if isinstance(source, pd.DataFrame):
            parts.append(read_frame(source, options, "the DataFrame"))
            continue
        for document in map(Document.of, expand_sources([source])):
            if document.head.startswith(b"PAR1"):
                parts.append(ParquetSource(document).read(options, since, until))
            else:
                table = read_table(document, lambda cells: is_header(cells, options))
                parts.append(read_frame(table, options, document.name))
    return to_matrix(parts, options, since, until)
