"""The figures of `tmanom evaluate` beside those of an independent judge, on the tuning weeks.

    TMANOM_SHARED=FOLDER python benchmarks/cross_check.py [--seeds 0] [--network GÉANT] [SUITE ...]

The judge is FOLDER/bench, which is not shipped. It has its own incidents, runs `tmanom detect`
afresh for each round, and takes far longer. Give both the same data: TMANOM_DATA=FOLDER/data.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from runs import Results
from tables import Figure, cases
from weeks import BACKBONES, HELD_OUT, SEEDS, TUNING

FIELDS = {
    "n": "count",
    "recall": "recall",
    "cover": "cover",
    "default recall": "by_default",
    "culprit": "culprit",
    "flagged": "default_flagged_share",
    "events/day": "events_per_day",
}


def ours(network, suite):
    own = cases(network, TUNING, suite)
    own += cases(network, HELD_OUT, suite) if suite == "measures" else []  # the judge takes all
    results = Results(own, own, SEEDS)
    return {name: Figure(own, field).value(results) for name, field in FIELDS.items()}


def theirs(network, suite, seed):
    import links
    import measures
    import score

    command, name = f"{sys.executable} -m tmanom", network.lower().replace("é", "e")
    if suite == "measures":
        flags = ["--packets PACKETS --flow-counts FLOWS"]
        return measures.compare(command, flags, measures.CESNET, seed).iloc[-1]
    if suite == "links":
        flags, topology = ["--links --routing TOPOLOGY"], score.DATA / f"{name}-links.csv"
        return links.compare(command, flags, score.NETWORKS[name], topology, seed).iloc[-1]
    detectors = {"cca": partial(score.run_tmanom, command, "")}
    return score.compare(detectors, score.NETWORKS[name], seed, suite).iloc[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["abrupt", "subtle", "measures", "links"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="the judge's")
    parser.add_argument("--network", choices=BACKBONES, action="append")
    given = parser.parse_args()
    if not (shared := os.environ.get("TMANOM_SHARED")):
        sys.exit("Set TMANOM_SHARED to the folder that holds the judge, bench/score.py.")
    sys.path.append(str(Path(shared, "bench")))
    for suite in given.suites:
        for network in ["CESNET"] if suite == "measures" else given.network or BACKBONES:
            judge = pd.DataFrame(theirs(network, suite, seed) for seed in given.seeds).mean()
            table = pd.DataFrame({"evaluate": ours(network, suite), "judge": judge}, list(FIELDS))
            print(f"{network}, {suite}\n{table.T.round(3).to_string(na_rep='')}\n", flush=True)


if __name__ == "__main__":
    main()
