"""Flow records add up within a bin, so each file's share is kept until its bins are scored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from tmanom.ingest.collectors.read import add_records
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.matrix import TrafficMatrix


@dataclass(frozen=True, eq=False)
class Share:
    names: tuple[str, ...]
    head: str  # the first bytes, by which a file is known under another name
    start: pd.Timestamp  # of the first record
    traffic: TrafficMatrix

    @classmethod
    def read(cls, names: Sequence[str], options: ReadOptions, blank: TrafficMatrix | None) -> Share:
        """`blank` is one empty bin that gives the step, and the flows that are zero if absent."""
        paths = [Path(name) for name in names]
        traffic = add_records(blank, paths, options)
        traffic = traffic.rows(int(traffic.present.argmax()), len(traffic))
        head = Document.of(paths[0]).head.decode("latin-1")
        return cls(tuple(names), head, traffic.start, traffic)

    def continues(self, other: Share) -> bool:
        """Whether this holds the records of `other`, whose file was renamed or packed."""
        return self.start == other.start and self.head.startswith(other.head)

    def after(self, position: pd.Timestamp) -> Share | None:
        rest = self.traffic.rows(self.traffic.row_at(position), len(self.traffic))
        return replace(self, traffic=rest) if len(rest) and rest.present.any() else None
