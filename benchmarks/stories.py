"""How many detected incidents are told as one event of the right kind, and nothing more.

    TMANOM_SHARED=FOLDER python benchmarks/stories.py [SEED ...]

FOLDER holds the two real networks and the benchmark, whose suites inject the incidents. Seeds from
1000 are for development, and 0 to 2, the default, for docs/results.md.
"""

import sys

import pandas as pd
from weeks import detected, score

AFTERMATH = pd.Timedelta(hours=2)  # an event that starts this soon after the end tells the recovery
KINDS = {"spike": "spike", "ramp": "spike", "creep": "spike", "shift": "shift"}
FLOODS = ("ddos", "flash", "small-flood")


def right_kind(incident):
    if incident.kind not in FLOODS:
        return KINDS.get(incident.kind, "drop")
    origins = {flow.split("->")[0] for flow in incident.flows}
    if len(incident.flows) == 1:
        return "spike"
    return "one-to-many" if len(origins) == 1 else "many-to-one"


def run(window):
    times = window.frame.index[window.history :]
    found = detected(window)
    return found.events, found.scores["flag"].reindex(times, fill_value=False).to_numpy()


def told_of(incident, times, events, untouched):
    """The events during the incident or just after that list a flow of it, and are not real."""
    start, end = times[incident.bins][0], times[incident.bins][-1] + (times[1] - times[0])
    real = {(each.id, each.kind, each.peak_time) for each in untouched}
    return [
        each
        for each in events
        if (each.id, each.kind, each.peak_time) not in real
        and each.start < end + AFTERMATH
        and each.end > start
        and any(str(culprit.flow) in incident.flows for culprit in each.flows)
    ]


def stories(network, suite, seed, run=run):
    """Each detected incident, its span, and the events that tell of it."""
    path, starts, history_days, scored_days, rounds = score.NETWORKS[network]
    inject, _, times_the_rounds = score.SUITES[suite]
    for number, start in enumerate(starts):
        window = score.Window.cut(path, start, history_days, scored_days)
        times, skip = window.frame.index[window.history :], window.unjudged()
        untouched, flagged_anyway = run(window)
        for round_ in range(rounds * times_the_rounds):
            injected, incidents = inject(window, seed + 100 * number + round_)
            events, flags = run(injected)
            for incident in incidents:
                if (flags & ~flagged_anyway)[incident.bins].any() and not skip[incident.bins].any():
                    yield (
                        incident,
                        times[incident.bins],
                        told_of(incident, times, events, untouched),
                    )


def verdict(incident, span, told):
    during = [each for each in told if each.start <= span[-1]]
    marks = {
        "one event": len(during) == 1,
        "right kind": any(each.kind == right_kind(incident) for each in during),
        "quiet recovery": len(during) == len(told),
    }
    return {"kind": incident.kind, "told well": all(marks.values()), **marks}


def main(seeds):
    for network in score.NETWORKS:
        table = pd.DataFrame(
            verdict(*story)
            for suite in score.SUITES
            for seed in seeds
            for story in stories(network, suite, seed)
        )
        table = pd.concat([table, table.assign(kind="all")]).groupby("kind", sort=False)
        print(
            f"{network}\n{table.mean().round(3).assign(n=table.size()).to_string()}\n", flush=True
        )


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [0, 1, 2])
