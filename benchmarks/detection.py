"""The figures in docs/results.md: incidents injected into real traffic.

    TMANOM_SHARED=FOLDER python benchmarks/detection.py headline|held-out|ablation|promises

FOLDER holds the two real networks and the benchmark (bench/score.py), whose judge is used here
in one process.
"""

import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from tmanom.detector.normal import fit_normal_subspace

from tmanom.api import detect
from tmanom.detector import fit
from tmanom.views import pairs
from tmanom.views.lagged import lagged_view

sys.path.insert(0, str(Path(os.environ["TMANOM_SHARED"], "bench")))
import peers
import reference
import score

SEEDS = (0, 1, 2)
ABILENE, GEANT = (score.NETWORKS[name][0] for name in ("abilene", "geant"))
# Days that the benchmark does not score: the rest of Abilene, and GÉANT's other whole weeks.
OTHER_WEEKS = ["2005-01-16", "2005-02-06", "2005-02-13", "2005-02-20", "2005-02-27"]
HELD_OUT = {
    "abilene": (ABILENE, ["2004-03-01"], 3, 4, 12),
    "geant": (GEANT, OTHER_WEEKS, 14, 7, 3),
}


def detector(change=nullcontext, **options):
    def verdict(window):
        times = window.frame.index[window.history :]
        with change():
            found = detect(window.frame[window.present], since=times[0], **options)
        scores = found.scores.reindex(times)
        ranks = scores["score"].fillna(-np.inf).to_numpy()
        return score.Verdict(ranks, scores["flag"].eq(True).to_numpy(), found.record()["events"])

    return verdict


def compare(detectors, networks=score.NETWORKS, seeds=SEEDS):
    for name, network in networks.items():
        mean = sum(score.compare(detectors, network, seed) for seed in seeds) / len(seeds)
        print(f"{name}\n{mean.round(3).to_string(na_rep='')}\n", flush=True)


def with_peers(**detectors):
    return score.as_detectors({**peers.PEERS, "reference": reference.reference}) | detectors


def headline():
    compare(
        with_peers(cca=detector(), pca=detector(method="pca"), deep=detector(method="deep-cca"))
    )


def held_out():
    compare(with_peers(cca=detector()), HELD_OUT, (300, 400, 500))


def subspace_from(variates_of):
    def fitted(*arguments):
        normal = fit_normal_subspace(*arguments)
        variates = variates_of(normal)
        return replace(
            normal, variates=variates, correlations=normal.correlations[: variates.shape[1]]
        )

    return lambda: patch.object(fit, "fit_normal_subspace", fitted)


def principal(normal):
    first = normal.pair.first - normal.pair.first.mean(axis=0)
    left = np.linalg.svd(first, full_matrices=False)[0]
    return left[:, : len(normal.correlations)] * len(first) ** 0.5


def second_view(make):
    return lambda: patch.object(pairs, "_second_view", lambda t, view, zone, _: make(t, view, zone))


def recent_past(traffic, *_):
    return pd.DataFrame(traffic.values).ewm(span=4).mean().shift(2).to_numpy()


def several_days(traffic, view, zone):
    days = [pd.DataFrame(lagged_view(traffic, zone, days)) for days in (1, 2, 3, 7, 14)]
    return pd.concat(days).groupby(level=0).median().to_numpy()


def several_views(traffic, view, zone):
    lagged = [lagged_view(traffic, zone, days) for days in (1, 7)]
    return np.hstack([*lagged, recent_past(traffic)])


def ablation():
    changes = {
        "no subspace": subspace_from(lambda normal: normal.variates[:, :0]),
        "PCA subspace": subspace_from(principal),
        "recent past": second_view(recent_past),
        "median of earlier days": second_view(several_days),
        "day, week and recent past": second_view(several_views),
    }
    views = ("auto", "day", "estimated", "synthetic", "aggregated")
    compare(
        {view: detector(views=view, refit="never") for view in views}
        | {name: detector(change, refit="never") for name, change in changes.items()}
    )


def promises():
    for name, (path, starts, history, *_) in score.NETWORKS.items():
        frame = pd.read_parquet(path).set_index("timestamp").astype(float)
        since = pd.Timestamp(starts[0], tz="UTC") + pd.Timedelta(days=history)
        print(name)
        for method in ("cca", "pca"):
            runs = (
                detect(frame, since=since, method=method, components=k) for k in (2, 4, 8, 12, 20)
            )
            flags = combinations([run.scores["flag"] for run in runs], 2)
            worst = min((a & b).sum() / (a | b).sum() for a, b in flags)
            print(f"  {method}: worst overlap of flagged bins, 2 to 20 components: {worst:.2f}")
        for aim in (0.5, 1, 2, 4, 8):
            found = detect(frame, since=since, alarms_per_day=aim)
            days = len(found.scores) * (frame.index[1] - frame.index[0]) / pd.Timedelta(days=1)
            print(f"  aim {aim} a day: {len(found.events) / days:.2f} events a day")
        print(f"  median error of a spike's size: {spike_error(frame, since):.1%}")


def spike_error(frame, since):
    frame, rng, errors = frame[: since + pd.Timedelta(days=7)], np.random.default_rng(0), []
    usual = frame.sum(axis=1).median()
    for _ in range(5):
        planted = frame.copy()
        times = frame[since:].index[rng.integers(24) :: len(frame[since:]) // 14]
        spikes = {
            time: (rng.choice(frame.columns), usual * rng.uniform(0.03, 0.15)) for time in times
        }
        for time, (flow, size) in spikes.items():
            planted.loc[time, flow] += size
        for event in detect(planted, since=since).events:
            flow, size = spikes.get(event.peak_time, (None, 0))
            if str(event.flows[0].flow) == flow:
                errors.append(abs(event.size_bps / size - 1))
    return np.median(errors)


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")]()
