"""Our methods and the baselines behind one interface: a score a bin, and a flow to blame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector.model import Scored
from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.pipeline import collect, detect_events
from tmanom.study.evaluation.baselines import BASELINES, score_baseline
from tmanom.study.evaluation.shared_fits import SharedFits
from tmanom.study.evaluation.trial import Round, Trial
from tmanom.study.flags import rows_touched
from tmanom.study.variants import with_options
from tmanom.traffic.matrix import TrafficMatrix

AFTERMATH = pd.Timedelta(hours=2)  # in which the recovery from an incident may raise an event


class Run(NamedTuple):
    """Arrays have a cell for each bin of the trial."""

    scores: Floats  # NaN where not scored
    anyway: Floats  # what they would have been without the incidents
    flags: Bools | None = None  # by a method's own limit
    events: Sequence[Event] = ()
    blamed: Ints | None = None  # a baseline's worst flow


class Detector(Protocol):
    untouched: Run

    def run(self, round_: Round) -> Run: ...


def detector_named(name: str, trial: Trial) -> Detector:
    return Baseline(name, trial) if name in BASELINES else Rolling(name, trial)


class Baseline:
    def __init__(self, name: str, trial: Trial) -> None:
        self.name, self.trial = name, trial
        scores, blamed = self._score(trial.traffic)
        self.untouched = Run(scores, scores, blamed=blamed)

    def run(self, round_: Round) -> Run:
        scores, blamed = self._score(round_.traffic)
        return Run(scores, self.untouched.scores, blamed=blamed)

    def _score(self, traffic: TrafficMatrix) -> tuple[Floats, Ints | None]:
        trial = self.trial
        scores, blamed = score_baseline(self.name, traffic, trial.settings.zone, trial.since)
        scores[: traffic.row_at(trial.since)] = np.nan
        return scores, None if trial.routed else blamed  # a link is no flow


class Rolling:
    """One of our methods, as `detect --since` runs it."""

    def __init__(self, method: str, trial: Trial) -> None:
        self.traffic, self.settings = trial.traffic, with_options(trial.settings, method=method)
        self.fits = SharedFits(trial.since)
        self.untouched = self._run(
            detect_events(self.traffic, self.settings, trial.since, rolling=self.fits)
        )

    def run(self, round_: Round) -> Run:
        scored, overtime = self.scored(round_)
        anyway = overwritten(self.untouched.scores, overtime, self.traffic)
        return self._run(collect(scored, round_.traffic, self.settings))._replace(anyway=anyway)

    def scored(self, round_: Round) -> tuple[Iterator[Scored], Iterator[Scored]]:
        """The round's bins, and those untouched bins whose model differs in this round."""
        busy = np.zeros(len(self.traffic), bool)
        for incident in round_.incidents:
            busy[rows_touched(self.traffic, incident.start, incident.end + AFTERMATH)] = True
        return (
            self.fits.replay(round_.traffic, self.traffic, busy, self.settings),
            self.fits.overtime(self.traffic, busy, self.settings),
        )

    def _run(self, found: Detection) -> Run:
        scores = found.scores["score"].reindex(self.traffic.times).to_numpy()
        flags = found.scores["flag"].reindex(self.traffic.times, fill_value=False).to_numpy()
        return Run(scores, scores, flags, found.events)


def overwritten(scores: Floats, parts: Iterable[Scored], traffic: TrafficMatrix) -> Floats:
    """A copy of `scores` with those of `parts` in their bins."""
    scores = scores.copy()
    for part in parts:
        first = traffic.row_at(part.traffic.start)
        scores[first : first + len(part.q)] = part.q / part.model.limit
    return scores
