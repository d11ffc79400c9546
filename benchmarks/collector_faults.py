"""How well --link-loads tells a collector's fault from a real change.

    python benchmarks/collector_faults.py [SEED]

Each incident changes the flow records, and is judged twice: with loads routed from the untouched
flows (a fault), and from the changed ones (real). Each link has a bias within 5% and 2% noise. A
detected incident is told right if its largest event has the right `confirmed`; no claim is wrong.
Seeds from 1000 are for development, and 0, the default, for docs/results.md.
"""

import logging
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from weeks import BACKBONES, FILES, TOPOLOGIES, TUNING, path, weeks_of

from tmanom.detector.options import DetectOptions
from tmanom.detector.rolling import RollingFit
from tmanom.ingest.options import ReadOptions
from tmanom.pipeline import collect, load, with_loads

NOISE, BIAS = 0.02, 0.05
ROUNDS = {"Abilene": 8, "GÉANT": 2}  # of each week
SPACING_HOURS, LENGTH_HOURS = 12, (0.5, 3)
SHAPES = {  # which flows, and the factor on their records
    "origin silent": ("origin", np.nan),
    "origin zero": ("origin", 0),
    "origin halved": ("origin", 0.5),
    "origin doubled": ("origin", 2),
    "destination zero": ("destination", 0),
    "flow zero": ("flow", 0),
    "all halved": ("all", 0.5),
    "all doubled": ("all", 2),
}


def inject(traffic, first, rng):
    """Any node alike, however small; of flows, one of the 20 largest."""
    values, incidents = traffic.values.copy(), []
    origins, destinations = np.array(traffic.flows).T
    largest = np.argsort(-np.nanmedian(values, axis=0))[:20]
    spacing, hour = traffic.bins_in(f"{SPACING_HOURS}h"), traffic.bins_in("1h")
    slots = range(first, len(traffic) - spacing + 1, spacing)
    for slot, shape in zip(
        slots, np.resize(rng.permutation(list(SHAPES)), len(slots)), strict=True
    ):
        start = slot + int(rng.integers(spacing // 2))
        stop = start + round(rng.uniform(*LENGTH_HOURS) * hour)
        (scope, factor), node = SHAPES[shape], rng.choice(traffic.nodes)
        own = {
            "origin": origins == node,
            "destination": destinations == node,
            "flow": np.arange(len(origins)) == rng.choice(largest),
            "all": np.ones(len(origins), bool),
        }[scope]
        values[start:stop, own] *= factor
        flows = {traffic.flows[column] for column in np.flatnonzero(own)}
        incidents.append((shape, traffic.time_of(start), traffic.time_of(stop), flows))
    return replace(traffic, values=values), incidents


def measure(traffic, routing, rng):
    loads = np.nan_to_num(traffic.values) @ routing.shares.T
    loads *= 1 + rng.uniform(-BIAS, BIAS, loads.shape[1])
    loads *= 1 + NOISE * rng.standard_normal(loads.shape)
    return np.where(traffic.present[:, None], loads, np.nan).astype(np.float32)


def late(loads, bins):
    return np.vstack([np.full_like(loads[:bins], np.nan), loads[:-bins]])


def largest_event(incident, events, untouched):
    _, start, end, flows = incident
    own = [
        event
        for event in events
        if event.kind != "unrecorded-traffic"
        and event.id not in untouched
        and start <= event.start < end
        and any(culprit.flow in flows for culprit in event.flows)
    ]
    return max(own, key=lambda event: event.size_bps, default=None)


def judge(week, seed):
    network, rng = week.network, np.random.default_rng(seed)
    reading = ReadOptions(routing=path(TOPOLOGIES[network]))
    until = str(pd.Timestamp(week.since) + pd.Timedelta(days=week.days))
    # One fit a week, to save time: the check does not depend on the model.
    options = DetectOptions(refit="never")
    clean, settings, since = load([path(FILES[network])], reading, options, week.since, until)

    def scored(traffic):
        return list(RollingFit(since).advance(traffic, settings))

    def checked(parts, traffic, loads):
        return collect(parts, with_loads(traffic, loads, settings), settings).events

    def unrecorded(events):
        return sum(event.kind == "unrecorded-traffic" for event in events)

    events = checked(scored(clean), clean, measure(clean, settings.routing, rng))
    untouched, rows = {event.id for event in events}, []
    counts = {
        "weeks": 1,
        "events": len(events),
        "confirmed": sum(event.confirmed is True for event in events),
        "called a fault": sum(event.confirmed is False for event in events),
        "unrecorded": unrecorded(events),
    }
    for _ in range(ROUNDS[network]):
        traffic, incidents = inject(clean, clean.row_at(since), rng)
        found, real = scored(traffic), measure(traffic, settings.routing, rng)
        for truth, loads in {
            "fault": measure(clean, settings.routing, rng),
            "real": real,
            "real, loads a bin late": late(real, 1),
            "real, loads an hour late": late(real, clean.bins_in("1h")),
        }.items():
            events = checked(found, traffic, loads)
            name = f"unrecorded beside: {truth}"
            counts[name] = counts.get(name, 0) + unrecorded(events)
            for incident in incidents:
                if event := largest_event(incident, events, untouched):
                    told = {True: "confirmed", False: "fault", None: "no claim"}[event.confirmed]
                    rows.append(
                        (network, truth, incident[0], told, event.size_bps / clean.usual_total)
                    )
    return rows, {"network": network} | counts


def measured(seed):
    """A row for each verdict, and each network's counts of events."""
    weeks = [judge(week, [seed, number]) for number, week in enumerate(weeks_of(splits=[TUNING]))]
    columns = ["network", "truth", "shape", "told", "size"]
    verdicts = pd.DataFrame([row for rows, _ in weeks for row in rows], columns=columns)
    on_time = verdicts[verdicts["truth"].isin(["fault", "real"])]
    verdicts["right"] = (on_time["told"] == on_time["truth"].replace("real", "confirmed")) * 1.0
    return verdicts, pd.DataFrame([counts for _, counts in weeks]).groupby("network").sum()


def table():
    verdicts, counts = measured(0)
    is_fault, told = verdicts["truth"] == "fault", verdicts["told"]

    def count(chosen):
        return chosen.groupby(verdicts["network"]).sum()

    right = verdicts.groupby("network")["right"].mean().map("{:.2f}".format)
    single = verdicts[verdicts["shape"] == "flow zero"].groupby("network")["right"].mean()
    yield "Figure", *BACKBONES
    for label, figures in {
        "Detected incidents": count(is_fault),
        "Told right, as a fault and as real": right,
        "The same, of the loss of a single flow": single.map("{:.2f}".format),
        "Faults that were confirmed as real": count(is_fault & (told == "confirmed")),
        "Real changes called a fault, also with loads a bin or an hour late": count(
            ~is_fault & (told == "fault")
        ),
        "`unrecorded-traffic` events in the rounds with faults": counts["unrecorded beside: fault"],
        "Those in the untouched weeks": counts["unrecorded"],
    }.items():
        yield label, *(str(figures[network]) for network in BACKBONES)


def main(seed):
    logging.disable(logging.WARNING)
    verdicts, counts = measured(seed)
    print(pd.crosstab([verdicts["network"], verdicts["truth"]], verdicts["told"]), end="\n\n")
    print(verdicts.groupby("network")["right"].mean().round(3).to_string(), end="\n\n")
    print(verdicts.pivot_table("right", "shape", ["network", "truth"]).round(2), end="\n\n")
    print(counts.T)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
