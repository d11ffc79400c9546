"""Time `tmanom detect` beside a pandas and scikit-learn script, and beside itself as it grows.

TMANOM_SHARED names the folder with that script and the Abilene weeks.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import python, report, side_by_side, tmanom

BINS_A_DAY = 288


def start_up():
    ours, theirs = side_by_side(tmanom("--help"), ("-c", "import typer, rich"), repeats=21)
    report("--help / importing typer and rich", ours.seconds, theirs.seconds, 1.5)


def beside_the_notebook(shared, synth):
    def both(path, repeats):
        script = shared / "bench/notebook_pca.py"
        return side_by_side(
            tmanom("detect", path, "--method", "cca"), (script, path), repeats=repeats
        )

    ours, theirs = both(shared / "data/abilene-2004.parquet", 9)
    report("Abilene, two weeks / the script", ours.seconds, theirs.seconds, 0.7)
    ours, theirs = both(synth(100, 21), 3)
    report("10,000 flows, three weeks / the script", ours.seconds, theirs.seconds, 2)
    report("  peak memory", ours.mebibytes, theirs.mebibytes, 0.5, "MiB")


def deep_beside_linear(shared):
    for name, since in (("abilene-2004", "2004-03-08"), ("geant-2005", "2005-03-15")):
        run = tmanom("detect", shared / f"data/{name}.parquet", "--since", since)
        deep, linear = side_by_side((*run, "--method", "deep-cca"), run)
        report(f"deep-cca / cca, the last week of {name}", deep.seconds, linear.seconds, 10)


def growth(synth):
    sizes = [(32, 30), (32, 300), (32, 365), (32, 21), (101, 21)]
    costs = side_by_side(*(tmanom("detect", synth(*size)) for size in sizes), repeats=1)
    month, ten_months, year, few, many = costs
    report("300 days / 30 days, at 1,024 flows", ten_months.seconds, month.seconds, 12)
    report("10,201 flows / 1,024 flows, for three weeks", many.seconds, few.seconds, 12)
    a_day = BINS_A_DAY * 32**2 * 4 / 2**20
    beyond = year.mebibytes - 365 * a_day, month.mebibytes - 30 * a_day
    report("memory beyond the matrix, a year / a month, at 1,024 flows", *beyond, "about 1", "MiB")


def planted_incidents():
    import tmanom as api

    frame, truth = api.synth(nodes=100, days=21, incidents=24)
    events = api.detect(frame).events
    during = [
        [event for event in events if event.start < row.end and event.end > row.start]
        for row in truth.itertuples()
    ]
    named = sum(
        any(not flows or str(each.flows[0].flow) in flows.split(";") for each in own)
        for own, flows in zip(during, truth["flows"], strict=True)
    )
    print(f"10,000 flows: {named} of {len(truth)} planted incidents named, in {len(events)} events")


def main():
    with TemporaryDirectory() as folder:

        def synth(nodes, days):
            path = Path(folder, f"{nodes}-{days}.parquet")
            python(*tmanom("synth", "-o", path, "--nodes", nodes, "--days", days))
            return path

        start_up()
        if shared := os.environ.get("TMANOM_SHARED"):
            beside_the_notebook(Path(shared), synth)
            deep_beside_linear(Path(shared))
        else:
            print("TMANOM_SHARED is not set, so there is no script to compare with.")
        growth(synth)
    planted_incidents()  # last, since a child's peak memory starts at its parent's


if __name__ == "__main__":
    main()
