"""The whole job: from a traffic matrix to scored bins and events."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick
from tmanom.detector.model import Scored
from tmanom.detector.rolling import RollingFit, review
from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.events.faults import FaultWatch
from tmanom.events.tracker import EventTracker
from tmanom.traffic.matrix import TrafficMatrix, columns_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Detection:
    events: list[Event]  # by start
    scores: pd.DataFrame  # q, q_limit, score and flag for each scored bin, indexed by timestamp
    method: str
    views: tuple[str, ...]  # each that a fit used; none for pca
    components: tuple[int, ...]  # likewise
    expected: Floats | None = field(default=None, repr=False)  # bins by flows, if asked for

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "method": self.method,
            "views": list(self.views),
            "components": list(self.components),
            "scored_bins": len(self.scores),
            "flagged_bins": int(self.scores["flag"].sum()),
            "events": [event.record() for event in self.events],
        }


def detect_events(
    traffic: TrafficMatrix,
    settings: Settings,
    since: pd.Timestamp | None = None,
    *,
    keep_expected: bool = False,
) -> Detection:
    """Review all of `traffic`, or score it from `since` on, each bin from earlier data alone."""
    if since is None:
        return collect(review(traffic, settings), traffic, settings, keep_expected=keep_expected)
    if traffic.row_at(since) >= len(traffic):
        raise InputError(
            f"--since {since.isoformat()} is after the last bin, "
            f"{traffic.times[-1].isoformat()}. Give an earlier time."
        )
    rolling = RollingFit(since)
    found = collect(
        rolling.advance(traffic, settings), traffic, settings, keep_expected=keep_expected
    )
    if found.scores.empty:
        reason = rolling.shortfall or "Nothing was measured from then on."
        raise InputError(f"nothing can be scored from --since on: {reason}")
    first = found.scores.index[0]
    if traffic.present[max(traffic.row_at(since), 0) : traffic.row_at(first)].any():
        log.warning(
            "Scoring starts at %s: earlier bins have too little history or are excluded.",
            first.isoformat(),
        )
    return found


def collect(
    parts: Iterable[Scored],
    traffic: TrafficMatrix,
    settings: Settings,
    *,
    keep_expected: bool = False,
) -> Detection:
    """Gather consecutive scored parts of `traffic`, holding one at a time."""
    tracker, events = EventTracker(), []
    q, limit = np.full((2, len(traffic)), np.nan)
    flag = np.zeros(len(traffic), bool)
    expected = np.full_like(traffic.values, np.nan) if keep_expected else None
    views, components = {}, set()
    for scored in parts:
        first, model = traffic.row_at(scored.traffic.start), scored.model
        rows = slice(first, first + len(scored.q))
        if first == 0:
            tracker.faults = FaultWatch.from_the_start(traffic)
        flag[rows], closed = tracker.update(scored, settings)
        q[rows], limit[rows] = scored.q, model.limit
        events += closed
        views[model.view] = True
        components.add(model.components)
        if expected is not None:
            columns = columns_of(traffic.flows, model.flows)
            expected[rows] = pick(np.maximum(scored.departures.expected, 0), columns, np.nan)
        del scored  # or it would outlive the making of the next part
    scores = pd.DataFrame(
        {"q": q, "q_limit": limit, "score": q / limit, "flag": flag}, traffic.times
    )
    return Detection(
        sorted(events + tracker.open_events(), key=lambda event: (event.start, event.id)),
        scores[~np.isnan(q)],
        settings.options.method,
        tuple(view for view in views if view),
        tuple(sorted(components)),
        expected,
    )
