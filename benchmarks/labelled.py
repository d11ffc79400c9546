"""Real incidents that others labelled: how many each detector catches at one alarm in two days."""

from functools import partial

import numpy as np
import pandas as pd
from weeks import path

from tmanom.detector.options import DetectOptions
from tmanom.detector.rolling import RollingFit
from tmanom.ingest.options import ReadOptions
from tmanom.pipeline import load
from tmanom.study.evaluation.baselines import BASELINES, score_baseline
from tmanom.study.evaluation.detectors import overwritten

SETS = {"asd": "ASD", "ms": "Microsoft", "nab": "NAB"}
DETECTORS = {
    "`cca`": "cca",
    "Moving-average band": "ewma-band",
    "Seasonal band": "seasonal-band",
}
ALARMS_A_DAY = 0.5
SLACK, QUIET, LONGEST_ALARM = pd.Timedelta("10min"), pd.Timedelta("30min"), pd.Timedelta("6h")


def labels_of(prefix):
    labels = pd.read_csv(path("labelled/labels.csv"), parse_dates=["since", "start", "end"])
    return labels[labels["file"].str.startswith(prefix)]


def scores_of(name, since, detector):
    """Each bin from `since` on, scored from earlier ones alone."""
    source = [path(f"labelled/{name}.parquet")]
    traffic, settings, _ = load(source, ReadOptions(), DetectOptions(), since.isoformat(), None)
    if detector in BASELINES:
        scores = score_baseline(detector, traffic, settings.zone, since)[0]
    else:
        parts = RollingFit(since).advance(traffic, settings)
        scores = overwritten(np.full(len(traffic), np.nan), parts, traffic)
    return pd.Series(scores, traffic.times)[since:].fillna(0), traffic.step


def false_alarms(times, is_labelled, step):
    """Of flagged bins. An alarm that goes on for hours counts again, or it would be free."""
    times = times.to_series()
    run = (times.diff() > QUIET + step).cumsum()
    turn = (times - times.groupby(run).transform("first")) // LONGEST_ALARM
    return (~is_labelled[times.index].groupby([run, turn]).any()).sum()


def caught_in(name, labels, detector):
    """At the lowest limit before the alarms outside the labels pass the budget."""
    scores, step = scores_of(name, labels["since"].iloc[0], detector)
    slack, times = max(step, SLACK), scores.index
    spans = zip(labels["start"] - slack, labels["end"] + slack, strict=True)
    windows = np.array([(times >= start) & (times < end) for start, end in spans])
    is_labelled = pd.Series(windows.any(axis=0), times)
    allowed, lowest = ALARMS_A_DAY * len(scores) * step / pd.Timedelta("1D"), 0
    for limit in np.unique(scores[~is_labelled])[::-1]:
        if false_alarms(times[scores >= limit], is_labelled, step) > allowed:
            lowest = limit
            break
    return (windows & (scores > lowest).to_numpy()).any(axis=1).sum()


def caught(prefix, detector):
    files = labels_of(prefix).groupby("file")
    return str(sum(caught_in(name, labels, detector) for name, labels in files))


def count(prefix):
    return str(len(labels_of(prefix)))


def table():
    yield "Incidents caught", *SETS.values()
    yield "Labelled", *(partial(count, prefix) for prefix in SETS)
    for label, detector in DETECTORS.items():
        yield label, *(partial(caught, prefix, detector) for prefix in SETS)
