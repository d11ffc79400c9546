"""The result of a detection: scored bins and events."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tmanom.arrays import Floats
from tmanom.events.event import Event


@dataclass(frozen=True, eq=False)
class Detection:
    events: list[Event]  # by start
    scores: pd.DataFrame  # q, q_limit, score and flag for each scored bin, indexed by timestamp
    method: str
    views: tuple[str, ...]  # each that a fit used; none for pca
    components: tuple[int, ...]  # likewise
    expected: Floats | None = field(default=None, repr=False)  # bins by flows, if asked for
    methods_used: tuple[str, ...] = ()  # differs from `method` where deep-cca fell back to linear

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "method": self.method,
            "methods_used": list(self.methods_used),
            "views": list(self.views),
            "components": list(self.components),
            "scored_bins": len(self.scores),
            "flagged_bins": int(self.scores["flag"].sum()),
            "events": [event.record() for event in self.events],
        }
