"""A change that shows in several measures is told once, in the one where it is plainest."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.detector.method import Scores
from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure


@dataclass(eq=False)
class Claim:
    """A rise that one measure tells."""

    measure: Measure
    flows: list[Flow]  # those with most of it
    start: pd.Timestamp
    end: pd.Timestamp  # of the last bin that any measure flagged for it
    shared: list[Measure]  # the other measures that rose with it


@dataclass(eq=False)
class PlainestMeasure:
    claims: list[Claim] = field(default_factory=list)

    def split(self, scored: Scored, settings: Settings) -> tuple[dict[Measure, Scored], Bools]:
        """The bins in each measure, flagged only for its own causes; and where one was left out."""
        measures, repeated = scored.model.scorer.measures, np.zeros(len(scored.q), bool)
        if len(measures) == 1:
            return {"bits": scored}, repeated
        views = {name: scored.in_measure(name) for name in measures}
        causes: dict[Measure, dict[int, list[Cause]]] = {name: {} for name in measures}
        for row in np.flatnonzero(scored.q > scored.model.limit).tolist():
            top, *others = scored.causes(row)
            for cause in (top._replace(score=scored.q[row] / scored.model.limit), *others):
                if self._is_told(views[cause.measure], row, cause, settings):
                    repeated[row] = True
                else:
                    causes[cause.measure].setdefault(row, []).append(cause)
        return {name: _with_causes(views[name], causes[name]) for name in measures}, repeated

    def _is_told(self, scored: Scored, row: int, cause: Cause, settings: Settings) -> bool:
        """Whether another measure tells this rise. If none does, the cause's own now claims it."""
        gains = or_zero(scored.observed[row] - cause.expected)[cause.columns].clip(0)
        # What is too small to tell must not silence a measure in which it is large enough.
        if not cause.rose or gains.sum() <= settings.min_size.least(
            cause.measure, scored.model.total
        ):
            return False
        leading = cause.columns[gains > tuning.MINOR * gains.max()]
        flows = [scored.model.flows[column] for column in leading.tolist()]
        start, end = scored.traffic.time_of(row), scored.traffic.time_of(row + 1)
        lapse, together = pd.Timedelta(hours=tuning.SHORT_MEMORY), pd.Timedelta(QUIET_GAP)
        self.claims = [each for each in self.claims if start - each.end < lapse]
        for claim in self.claims:
            is_with = cause.measure in (claim.measure, *claim.shared)
            # A growing flood may pass the limit in bits only later, while it is still the plainer.
            is_lesser = claim.measure != "bits" and claim.end == end
            if (is_with or is_lesser or start - claim.start < together) and not set(
                flows
            ).isdisjoint(claim.flows):
                claim.end = end
                claim.shared += [cause.measure] * (not is_with)
                return claim.measure != cause.measure
        self.claims.append(Claim(cause.measure, flows, start, end, []))
        return False


def _with_causes(scored: Scored, causes: dict[int, list[Cause]]) -> Scored:
    q = np.minimum(scored.q, scored.model.limit)
    for row, own in causes.items():
        q[row] = max(own[0].score * scored.model.limit, np.nextafter(scored.model.limit, np.inf))
    return replace(scored, q=q, scores=_OwnCauses(scored.scores, causes))


@dataclass(frozen=True, eq=False)
class _OwnCauses:
    scores: Scores
    by_row: dict[int, list[Cause]]

    @property
    def q(self) -> Floats:
        return self.scores.q

    def expected(self, rows: slice, measure: Measure) -> tuple[Floats, Floats]:
        return self.scores.expected(rows, measure)

    def causes(self, row: int, limit: float) -> list[Cause]:
        return self.by_row.get(row, [])
