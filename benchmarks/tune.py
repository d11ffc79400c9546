"""Refit the detector's numbers on the tuning weeks, and report on the other weeks.

    python benchmarks/tune.py [NAME ...]

Each number is moved up and down in turn, and a move is kept if it gains more than chance would.
Copy what it prints into tmanom/detector/parameters.py. To be quick, it fits once a week.
"""

import sys

import pandas as pd
from runs import Case, Results, Variant
from weeks import BACKBONES, OTHER, SEEDS, TUNING, TUNING_SEEDS, weeks_of

from tmanom.detector.parameters import DetectorParameters

NAMES = [
    "log_offset", "rise_floor", "min_noise", "gate", "max_vote", "short_memory", "long_memory",
    "noise_memory", "centre_days", "ridge", "components", "tail_share", "burst_weight",
    "drift_weight", "dip_weight", "q_power",
]  # fmt: skip
IMPORTANCE = pd.Series({"abrupt": 1, "cover": 0.5, "shift": 0.25, "subtle": 0.7, "worst": 0.2})
BUDGETS = (1.5, 2, 2.6)  # alarms a day; a mean over three is steadier than one
STEP, MIN_GAIN = 1.4, 0.003


def figures(numbers, split=TUNING, seeds=TUNING_SEEDS):
    """Networks by the figures that the detector is tuned for."""
    variant = Variant(refit="never", tuned=tuple(numbers.items()))
    cases = {
        (network, suite): [
            Case(week, suite, variant, budget=budget)
            for week in weeks_of([network], [split])
            for budget in BUDGETS
        ]
        for network in BACKBONES
        for suite in ("abrupt", "subtle")
    }
    results, rows = Results([case for own in cases.values() for case in own], (), seeds), {}
    for network in BACKBONES:
        abrupt, subtle = (results.incidents(cases[network, x]) for x in ("abrupt", "subtle"))
        rows[network] = {
            "abrupt": abrupt["recall"].mean(),
            "cover": abrupt["cover"].mean(),
            "shift": abrupt.groupby("kind")["recall"].mean()["shift"],
            "subtle": subtle["recall"].mean(),
            "worst": subtle.groupby("kind")["recall"].mean().min(),
        }
    return pd.DataFrame(rows).T


def merit(table):
    return float((table @ IMPORTANCE).mean() / IMPORTANCE.sum())


def refit(names):
    numbers = {name: getattr(DetectorParameters(), name) for name in names}
    best = figures(numbers)
    for name in names:
        for factor in (STEP, 1 / STEP):
            kept = numbers[name]
            moved = round(kept * factor) if isinstance(kept, int) else float(f"{kept * factor:.2g}")
            found = figures(numbers | {name: moved})
            print(f"  {name} = {moved}: {merit(found):.4f} against {merit(best):.4f}", flush=True)
            if merit(found) > merit(best) + MIN_GAIN:
                best, numbers[name] = found, moved
                break
    return numbers, best


if __name__ == "__main__":
    numbers, table = refit(sys.argv[1:] or NAMES)
    print(f"Tuning weeks\n{table.round(2)}")
    print(*(f"{name} = {value}" for name, value in numbers.items()), sep="\n")
    print(f"Other weeks\n{figures(numbers, OTHER, SEEDS).round(2)}")
