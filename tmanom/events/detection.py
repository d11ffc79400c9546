"""The result of a detection: scored bins and events."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tmanom.arrays import Floats
from tmanom.events.event import Event
from tmanom.traffic.measures import Measure


@dataclass(frozen=True, eq=False)
class Detection:
    events: list[Event]  # by start
    scores: pd.DataFrame  # q, q_limit, score and flag for each scored bin, indexed by timestamp
    method: str
    views: tuple[str, ...]  # each that a fit used; none for pca
    components: tuple[int, ...]  # likewise
    expected: Floats | None = field(default=None, repr=False)  # bins by flows, if asked for
    methods_used: tuple[str, ...] = ()  # differs from `method` where deep-cca fell back to linear
    measures: tuple[Measure, ...] = ("bits",)  # each that a fit scored
    expected_counts: dict[Measure, Floats] = field(default_factory=dict, repr=False)  # beside bits

    def expected_in(self, measure: Measure) -> Floats | None:
        """Bins by flows, if it was asked for and that measure was scored."""
        return self.expected if measure == "bits" else self.expected_counts.get(measure)

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "method": self.method,
            "methods_used": list(self.methods_used),
            "views": list(self.views),
            "components": list(self.components),
            "measures": list(self.measures),
            "scored_bins": len(self.scores),
            "flagged_bins": int(self.scores["flag"].sum()),
            "events": [event.record() for event in self.events],
        }
