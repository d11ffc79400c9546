"""Hold a detector to an alarm budget on quiet traffic, and see what it then catches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.detector.thresholds import QUIET_GAP, limit_for_alarms
from tmanom.errors import InputError
from tmanom.study.evaluation.detectors import Run
from tmanom.study.evaluation.outcomes import Outcome
from tmanom.study.evaluation.paging import PAGING_MINUTES, judge_paging, pages_among
from tmanom.study.evaluation.trial import Trial
from tmanom.study.flags import count_alarms, days_of, rows_touched
from tmanom.study.incidents import Incident

_FLAGGED_AN_ALARM = 0.025  # so that one endless alarm cannot pass for a cheap one
_MIN_THRESHOLD = 1e-3  # on noiseless traffic, scores are rounding error


def max_flagged(alarms_per_day: float) -> float:
    return min(0.5, _FLAGGED_AN_ALARM * alarms_per_day)


class Judge:
    """Of one detector. `judged` are the bins that count; `known` incidents lie among them."""

    def __init__(
        self, trial: Trial, untouched: Run, judged: Bools, known: Sequence[Incident] = ()
    ) -> None:
        self.trial, self.untouched, self.judged = trial, untouched, judged
        traffic, per_day = trial.traffic, trial.settings.options.alarms_per_day
        self.quiet, margin = judged.copy(), pd.Timedelta(QUIET_GAP)
        for incident in known:
            self.quiet[rows_touched(traffic, incident.start - margin, incident.end + margin)] = (
                False
            )
        if self.quiet.sum() < max(2, judged.sum() / 10):
            raise InputError(
                "too few quiet bins are scored to set an alarm budget on. Give more traffic or an "
                "earlier --since, and check the ends of any --incidents."
            )
        self.days = days_of(int(self.quiet.sum()), traffic)
        scores, gap = np.where(self.quiet, untouched.scores, np.nan), traffic.bins_in(QUIET_GAP)
        limit = limit_for_alarms(scores, per_day * self.days, gap, max_flagged(per_day))
        self.threshold = max(limit, _MIN_THRESHOLD)

    def spent(self) -> dict[str, Any]:
        """On the quiet bins, at the threshold."""
        alarmed = self.quiet & (self.untouched.scores > self.threshold)
        return {
            "alarms_per_day": count_alarms(alarmed, self.trial.traffic) / self.days,
            "flagged_share": float(alarmed[self.quiet].mean()),
        }

    def raised(self) -> dict[str, Any]:
        """By a method's own limit: flags on the quiet bins, and events on all that it scored."""
        run = self.untouched
        if run.flags is None:
            return dict.fromkeys(("default_flagged_share", "events_per_day", "pages_per_week"))
        days = days_of(int(np.isfinite(run.scores).sum()), self.trial.traffic)
        return {
            "default_flagged_share": float(run.flags[self.quiet].mean()),
            "events_per_day": len(run.events) / days,
            "pages_per_week": 7 * len(pages_among(run.events)) / days,
        }

    def outcomes(self, incidents: Sequence[Incident], run: Run) -> Iterator[Outcome]:
        """For each incident that can be judged. An alarm that would come anyway earns nothing."""
        traffic, threshold = self.trial.traffic, self.threshold
        above = self.judged & (run.scores > threshold) & ~(self.quiet & (run.anyway > threshold))
        flagged = None
        if run.flags is not None and self.untouched.flags is not None:
            # The scores differ from the untouched run's only where a model went on for longer.
            held_over = (run.anyway != self.untouched.scores) & (run.anyway > 1)
            flagged = self.judged & run.flags & ~(self.quiet & (self.untouched.flags | held_over))
        for incident in incidents:
            rows = rows_touched(traffic, incident.start, incident.end)
            judged = self.judged[rows]
            if not (judged.all() if self.trial.suite else judged.any()):
                continue
            hits, delay = rows.start + np.flatnonzero(above[rows]), None
            if len(hits):
                late = traffic.time_of(int(hits[0])) - incident.start
                delay = max(0.0, late / pd.Timedelta(minutes=1))
            by_default = None if flagged is None else bool(flagged[rows].any())
            paging = None
            if flagged is not None and self.trial.suite and incident.kind in PAGING_MINUTES:
                paging = judge_paging(incident, run.events, self.untouched.events, traffic.step)
            yield Outcome(
                kind=incident.kind,
                share=incident.size / (self.trial.totals[incident.measure] or np.nan),
                cover=len(hits) / int(judged.sum()),
                delay_minutes=delay,
                culprit=self._names_culprit(incident, run, hits, is_flagged=bool(by_default)),
                measure=incident.measure,
                by_default=by_default,
                paging=paging,
            )

    def _names_culprit(
        self, incident: Incident, run: Run, hits: Ints, *, is_flagged: bool
    ) -> bool | None:
        """Whether an event lists one of its flows first, or a baseline blames one most."""
        if not incident.flows or incident.kind in ("network-wide", "collapse"):
            return None
        if is_flagged:
            return any(
                event.flows[0].flow in incident.flows
                for event in run.events
                if event.flows and event.start < incident.end and event.end > incident.start
            )
        if run.blamed is None or not len(hits):
            return None
        worst = run.blamed[hits[run.scores[hits].argmax()]]
        return self.trial.traffic.flows[worst] in incident.flows
