"""The split of the real weeks, and a quick judge of the detector's Q on them.

TMANOM_SHARED names the folder with the real networks and the benchmark, whose incidents and
budget are used here. The quick judge fits once a week and forms no events.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from tmanom.api import detect
from tmanom.detector.fit import fit
from tmanom.detector.multiview.scorer import q_statistic
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import limit_for_alarms
from tmanom.traffic.matrix import Flow, TrafficMatrix

sys.path.insert(0, str(Path(os.environ["TMANOM_SHARED"], "bench")))
import score

ABILENE, GEANT = (score.NETWORKS[name][0] for name in ("abilene", "geant"))
# As in score.NETWORKS: file, first days, days of history, days scored, rounds of incidents.
TUNING = score.NETWORKS
OTHER_WEEKS = ["2005-01-16", "2005-02-06", "2005-02-13", "2005-02-20", "2005-02-27"]
HELD_OUT = {
    "abilene": (ABILENE, ["2004-03-01"], 3, 4, 12),
    "geant": (GEANT, OTHER_WEEKS, 14, 7, 3),
}
TUNING_SEED = 1000  # reports use seeds 0 to 2
BUDGETS = (1.5, 2, 2.6)  # alarms a day; a mean over three is steadier than the benchmark's 2


_DETECTED = {}


def detected(window, **options):
    """`detect --since` on a window. Neighbouring seeds share most rounds, so each runs once."""
    key = (crc32(window.frame.to_numpy().tobytes()), window.history, *options.items())
    if key not in _DETECTED:
        since = window.frame.index[window.history]
        _DETECTED[key] = detect(window.frame[window.present], since=since, **options)
    return _DETECTED[key]


class Week(NamedTuple):
    network: str
    history: TrafficMatrix
    untouched: TrafficMatrix
    unjudged: np.ndarray
    rounds: list  # of suite, traffic and incidents


def cut(networks, seed):
    weeks = []
    for name, (path, starts, history_days, scored_days, count) in networks.items():
        for start in starts:
            window, rounds = score.Window.cut(path, start, history_days, scored_days), []
            for suite, (inject, _, times) in score.SUITES.items():
                for number in range(count * times):
                    injected, incidents = inject(window, seed + 100 * len(weeks) + number)
                    rounds.append((suite, _matrix(injected, scored=True), incidents))
            parts = (_matrix(window, scored=scored) for scored in (False, True))
            weeks.append(Week(name, *parts, window.unjudged(), rounds))
    return weeks


def _matrix(window, *, scored):
    rows = slice(window.history, None) if scored else slice(window.history)
    frame = window.frame.iloc[rows]
    flows = sorted(Flow(*name.split("->")) for name in frame)
    values = frame[[str(flow) for flow in flows]].to_numpy(np.float32).copy()
    values[~window.present[rows]] = np.nan
    return TrafficMatrix(frame.index[0], frame.index[1] - frame.index[0], tuple(flows), values)


def terms_on(weeks, **options):
    """For each week, the terms of Q on the untouched traffic and in each round."""
    settings, found = Settings.parse(DetectOptions(**options)), []
    for week in weeks:
        model = fit(week.history, settings).model.covering(week.untouched.flows)
        runs = [week.untouched, *(traffic for _, traffic, _ in week.rounds)]
        found.append([model.score(each, settings.zone).scores.strongest for each in runs])
    return found


def judge(weeks, terms, keep=lambda term: True):
    """Recall and cover of each incident, from the terms that `keep` takes."""
    rows = []
    for week, runs in zip(weeks, terms, strict=True):
        clean, *injected = (
            q_statistic((term, each) for term, each in run if keep(term)) for run in runs
        )
        judged = np.where(week.unjudged, np.nan, clean)
        days = (~week.unjudged).sum() / week.history.bins_in("1D")
        gap, share = week.history.bins_in("30min"), score.MOST_BINS_FLAGGED / 2
        limits = np.array([[limit_for_alarms(judged, b * days, gap, share * b)] for b in BUDGETS])
        for q, (suite, _, incidents) in zip(injected, week.rounds, strict=True):
            new = (q > limits) & (clean <= limits)
            rows += [
                (week.network, suite, each.kind, hits.any(axis=1).mean(), hits.mean())
                for each in incidents
                if not week.unjudged[each.bins].any()
                for hits in [new[:, each.bins]]
            ]
    return pd.DataFrame(rows, columns=["network", "suite", "kind", "recall", "cover"])


def figures(judged):
    """Networks by the figures that the detector is tuned for."""
    abrupt, subtle = (judged[judged["suite"] == suite] for suite in ("abrupt", "subtle"))
    return pd.DataFrame(
        {
            "abrupt": abrupt.groupby("network")["recall"].mean(),
            "cover": abrupt.groupby("network")["cover"].mean(),
            "shift": abrupt[abrupt["kind"] == "shift"].groupby("network")["recall"].mean(),
            "subtle": subtle.groupby("network")["recall"].mean(),
            "worst": subtle.groupby(["network", "kind"])["recall"].mean().groupby("network").min(),
        }
    )
