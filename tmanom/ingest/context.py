"""What the readers of files share during one read."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions

if TYPE_CHECKING:
    from tmanom.ingest.tables.traffic import TableReader


@dataclass
class ReadContext:
    options: ReadOptions
    since: pd.Timestamp | None  # a reader may leave out the rows outside these, and need not
    until: pd.Timestamp | None
    record_files: list[Path] = field(default_factory=list)  # the collectors sum them together
    counted_bins: int = 0  # in files without times, each of which follows the one before

    @cached_property
    def tables(self) -> TableReader:
        from tmanom.ingest.tables.traffic import TableReader

        return TableReader(self.options)

    def set_aside_records(self, document: Document) -> bool:
        """Whether `document` holds flow records, which are then kept for the collectors."""
        from tmanom.ingest.collectors.read import recognises

        if isinstance(document.content, Path) and recognises(document.content, self.options):
            self.record_files.append(document.content)
            return True
        return False
