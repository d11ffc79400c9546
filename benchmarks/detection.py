"""The figures in docs/results.md: incidents injected into real traffic.

    TMANOM_SHARED=FOLDER python benchmarks/detection.py TABLE

TABLE is headline, held-out, peers, floods, ablation or promises.
FOLDER holds the two real networks and the benchmark (bench/score.py), whose judge is used here
in one process.
"""

import sys
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import weeks
from weeks import score

from tmanom.api import detect
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT
from tmanom.detector.multiview.subspace import Subspace
from tmanom.views.clock import ClockView
from tmanom.views.registry import VIEWS

SEEDS = (0, 1, 2)


def detector(**options):
    return lambda window: _verdict(
        weeks.detected(window, **options), window.frame.index[window.history :]
    )


def _verdict(found, times):
    scores = found.scores.reindex(times)
    ranks = scores["score"].fillna(-np.inf).to_numpy()
    return score.Verdict(ranks, scores["flag"].eq(True).to_numpy(), found.record()["events"])


def compare(detectors, networks):
    for suite in score.SUITES:
        for name, network in networks.items():
            tables = (score.compare(detectors, network, seed, suite) for seed in SEEDS)
            mean = sum(tables) / len(SEEDS)
            print(f"{name}, {suite}\n{mean.round(3).to_string(na_rep='')}\n", flush=True)


def headline():
    compare({"cca": detector()}, score.NETWORKS)


def held_out():
    compare({"cca": detector()}, weeks.HELD_OUT)


def peers():
    others = score.as_detectors({**score.PEERS, "reference": score.reference})
    compare(others | {name: detector(method=name) for name in ("pca", "deep-cca")}, score.NETWORKS)


def floods(seeds=SEEDS, sizes=(("paired", tuning.SMALL_PACKET), ("apart", np.inf))):
    """On CESNET. With no packet large enough, bits explain none, and the measures stand apart."""
    import measures

    def verdict(windows):
        bits, packets, flows = (each.frame[each.present] for each in windows.values())
        times = windows["bits"].frame.index[windows["bits"].history :]
        found = detect(bits, since=times[0], packets=packets, flow_counts=flows)
        return _verdict(found, times)

    for name, size in sizes:
        with patch.object(tuning, "SMALL_PACKET", size):
            rows = [measures.judge(verdict, measures.CESNET, seed) for seed in seeds]
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def ablation():
    """By the quick judge, so its first row differs a little from the headline."""
    cut = weeks.cut(score.NETWORKS, 0)

    def report(name, terms, keep=lambda term: True):
        table = weeks.figures(weeks.judge(cut, terms, keep))
        pairs = (", ".join(f"{x:.2f}" for x in table[suite]) for suite in score.SUITES)
        print(f"| {name} | {' | '.join(pairs)} |", flush=True)

    report("Default", terms := weeks.terms_on(cut))
    for name, span in (("short", SHORT), ("long", LONG)):
        report(f"No {name} span", terms, lambda term, span=span: term.span != span)
    for level in ("flow", "node", "consensus", "shift", "network"):
        report(f"No {level} terms", terms, lambda term, level=level: term.level != level)
    for view in ("day", "synthetic", "estimated", "aggregated"):
        report(f"`--views {view}`", weeks.terms_on(cut, views=view))
    noise = ClockView(lambda days: np.random.default_rng(0).standard_normal(days.shape))
    with patch.dict(VIEWS, day=noise, week=noise):
        report("Noise as the second view", weeks.terms_on(cut))
    with patch.object(Subspace, "correction", lambda self, moves, prior: 0):
        report("The second view alone, with no vote of the nodes", weeks.terms_on(cut))


def promises():
    for name, (path, starts, history, *_) in score.NETWORKS.items():
        since = pd.Timestamp(starts[0], tz="UTC") + pd.Timedelta(days=history)
        frame = pd.read_parquet(path).set_index("timestamp").astype(float)
        frame = frame[frame.index < since + pd.Timedelta(days=7)]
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
    rng, errors = np.random.default_rng(0), []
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
