"""Refit the detector's numbers on the tuning weeks, and report on the held-out weeks.

    TMANOM_SHARED=FOLDER python benchmarks/tune.py [NAME ...]

Each number is moved up and down in turn, and a move is kept if it gains more than chance would.
Copy what it prints into tmanom/detector/tuning.py. A pass over all takes a quarter of an hour.
"""

import sys

import weeks

from tmanom.detector import tuning

OF_Q = ["BURST_WEIGHT", "DRIFT_WEIGHT", "Q_POWER"]  # these need no new fit
OF_TERMS = [
    "LOG_OFFSET", "RISE_FLOOR", "MIN_NOISE", "GATE", "SIGNIFICANT", "SHORT_MEMORY", "LONG_MEMORY",
    "NOISE_MEMORY", "CENTRE_DAYS", "RIDGE", "COMPONENTS", "TAIL_SHARE",
]  # fmt: skip
IMPORTANCE = {"abrupt": 1, "cover": 0.5, "shift": 0.25, "subtle": 0.7, "worst": 0.2}
STEP, MIN_GAIN = 1.4, 0.003


def merit(table):
    return float((table * list(IMPORTANCE.values())).sum(axis=1).mean()) / sum(IMPORTANCE.values())


def refit(names, tuning_weeks):
    terms = weeks.terms_on(tuning_weeks)
    best = merit(weeks.figures(weeks.judge(tuning_weeks, terms)))
    for name in names:
        for factor in (STEP, 1 / STEP):
            kept = getattr(tuning, name)
            moved = round(kept * factor) if isinstance(kept, int) else float(f"{kept * factor:.2g}")
            setattr(tuning, name, moved)
            tried = terms if name in OF_Q else weeks.terms_on(tuning_weeks)
            found = merit(weeks.figures(weeks.judge(tuning_weeks, tried)))
            print(f"  {name} = {moved}: {found:.4f} against {best:.4f}", flush=True)
            if found > best + MIN_GAIN:
                best, terms = found, tried
                break
            setattr(tuning, name, kept)
    return weeks.figures(weeks.judge(tuning_weeks, terms))


if __name__ == "__main__":
    chosen = sys.argv[1:] or OF_TERMS + OF_Q
    print(f"Tuning weeks\n{refit(chosen, weeks.cut(weeks.TUNING, weeks.TUNING_SEED)).round(2)}")
    print(*(f"{name} = {getattr(tuning, name)}" for name in chosen), sep="\n")
    held_out = weeks.cut(weeks.HELD_OUT, 0)
    table = weeks.figures(weeks.judge(held_out, weeks.terms_on(held_out)))
    print(f"Held-out weeks\n{table.round(2)}")
