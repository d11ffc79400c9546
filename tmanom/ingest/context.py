"""What the readers of files share during one read."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.tables.traffic import TableReader


@dataclass
class ReadContext:
    options: ReadOptions
    since: pd.Timestamp | None  # a reader may leave out the rows outside these, and need not
    until: pd.Timestamp | None
    tables: TableReader
    record_files: list[Path] = field(default_factory=list)  # the collectors sum them together
    counted_bins: int = 0  # in files without times, each of which follows the one before
