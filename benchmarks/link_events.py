"""How true events from link loads alone are: a spike's size, and failures of links.

    python benchmarks/link_events.py [--seed N] [--no-routing] [--verbose]

Real flows are routed over each topology. Each link's load gets a steady bias of up to 5% and 2%
noise. There is one fit a week. Incidents are nine hours apart, and spikes and failures take turns.
A failure takes both directions of any link alike, begins and ends within a bin, and lasts from
half an hour to four; its flows take the shortest paths that are left.
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from weeks import BACKBONES, FILES, TOPOLOGIES, TUNING, path, weeks_of

from tmanom.detector.fit import fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.topology.shortest_paths import equal_cost_shares
from tmanom.pipeline import collect, load, with_routing
from tmanom.traffic.matrix import Flow, TrafficMatrix

NOISE, BIAS = 0.02, 0.05
ROUNDS = {"Abilene": 4, "GÉANT": 1}
AFTER = pd.Timedelta(hours=2)  # events that open this long after an incident count as its own


class Network:
    def __init__(self, week, rng):
        self.topology = path(TOPOLOGIES[week.network])
        until = str(pd.Timestamp(week.since) + pd.Timedelta(days=week.days))
        source, reading = [path(FILES[week.network])], ReadOptions(routing=self.topology)
        self.traffic, settings, since = load(source, reading, DetectOptions(), week.since, until)
        self.links, self.flows = (
            [Flow(*link) for link in settings.routing.links],
            self.traffic.flows,
        )
        self.weights = dict(zip(self.links, settings.routing.weights, strict=True))
        self.rates, self.first = np.nan_to_num(self.traffic.values), self.traffic.row_at(since)
        self.shares = cache(self._shares)
        self.error = 1 + rng.uniform(-BIAS, BIAS, len(self.links))
        self.error = self.error * rng.normal(1, NOISE, (len(self.rates), len(self.links)))

    def _shares(self, *down):
        """A link that is down weighs so much that only flows with no other way use it."""
        costs = np.array([1e7 if link in down else self.weights[link] for link in self.links])
        shares = equal_cost_shares(self.links, costs, self.flows)[1]
        return shares * ~shares[[link in down for link in self.links]].any(axis=0)

    def measured(self, loads):
        values = np.where(self.traffic.present[:, None], loads * self.error, np.nan).astype("f4")
        return TrafficMatrix(
            self.traffic.start, self.traffic.step, tuple(self.links), values, network="links"
        )


def inject(network, rng):
    """The loads with incidents, and for each its rows and its links, or its flow and size."""
    rates, hour = network.rates, network.traffic.bins_in("1h")
    loads, incidents = rates @ network.shares().T, []
    routed = np.flatnonzero(network.shares().any(axis=0))
    total, turn = np.median(rates[: network.first, routed].sum(axis=1)), rng.integers(2)
    for slot, first in enumerate(range(network.first, len(rates) - 9 * hour, 9 * hour)):
        start = first + rng.integers(hour, 3 * hour)
        if (slot + turn) % 2:
            link = network.links[rng.integers(len(network.links))]
            links, length = (link, Flow(*link[::-1])), rng.integers(hour // 2, 4 * hour + 1)
            rows = slice(start, start + length + 2)
            part = np.array([rng.random(), *[1] * length, rng.random()])[:, None]
            loads[rows] += part * (rates[rows] @ (network.shares(*links) - network.shares()).T)
            incidents.append((rows, set(links), None))
        else:
            flow, rows = rng.choice(routed), slice(start, start + rng.integers(1, 4))
            size = total * np.exp(rng.uniform(*np.log([0.03, 0.15])))
            loads[rows] += size * network.shares()[:, flow]
            incidents.append((rows, network.flows[flow], size))
    return loads.clip(0), incidents


def judge(week, rng, routing, verbose):
    network = Network(week, rng)
    untouched = network.measured(network.rates @ network.shares().T)
    reading = ReadOptions(links=True, routing=network.topology if routing else None)
    settings = with_routing(untouched, Settings.parse(DetectOptions()), reading)[1]
    model = fit(untouched.rows(0, network.first), settings).model

    def events(traffic):
        scored = model.score(traffic.rows(network.first, len(traffic)), settings.zone)
        return collect([scored], traffic, settings).events

    own, skip = events(untouched), ~untouched.present
    failures = sum(event.kind == "link-failure" for event in own)
    yield {"untouched, a day": len(own) / week.days, "untrue failures, a week": failures}
    for _ in range(ROUNDS[week.network]):
        loads, incidents = inject(network, rng)
        found = events(network.measured(loads))
        for rows, place, size in (
            incident for incident in incidents if not skip[incident[0]].any()
        ):
            start, end = untouched.time_of(rows.start), untouched.time_of(rows.stop)
            new = [event for event in found if start <= event.start < end + AFTER]
            new = [
                event
                for event in new
                if all(abs(event.start - old.start) > untouched.step for old in own)
                or event.kind == "link-failure"
            ]
            row = (
                _spike(new, place, size, end) if size else _failure(new, place, end, untouched.step)
            )
            if verbose and not (
                row.get("failure is one event", True)
                and row.get("closes when back", True)
                and row.get("spike names its flow", True)
            ):
                print(start, end, place, *(f"\n  {e.start} {e.end} {e.summary}" for e in new))
            yield row


def _spike(events, flow, size, end):
    if not (events := [event for event in events if event.start < end]):
        return {"spike is detected": 0}
    event = max(events, key=lambda event: event.peak_score)
    return {
        "spike is detected": 1,
        "spike names its flow": bool(event.flows) and event.flows[0].flow == flow,
        "size error": abs(event.size_bps / size - 1),
    }


def _failure(events, links, end, step):
    named = [
        event
        for event in events
        if event.kind == "link-failure" and {*event.location.links} <= links
    ]
    return {
        "failure names its link": bool(named),
        "events a failure": len(events),
        "failure is one event": len(events) == len(named) == 1,
        "closes when back": bool(named) and abs(named[-1].end - end) <= step,
    }


def measured(network, seed=0, routing=True, verbose=False):
    """The mean, median, count and sum of each figure."""
    rng, weeks = np.random.default_rng(seed), weeks_of([network], [TUNING])
    rows = pd.DataFrame(row for week in weeks for row in judge(week, rng, routing, verbose))
    return rows.astype(float).agg(["mean", "median", "count", "sum"])


def table():
    found = [measured(network) for network in BACKBONES]
    yield "Figure", *BACKBONES
    for label, form in {
        "Median error of a detected spike's size": (
            "{0[size error][median]:.1%} of {0[size error][count]:.0f}"
        ),
        "Detected spikes that name their flow first": "{0[spike names its flow][mean]:.2f}",
        "Failures that name their link": (
            "{0[failure names its link][mean]:.2f} of {0[failure names its link][count]:.0f}"
        ),
        "Events a failure, and the share with that one alone": (
            "{0[events a failure][mean]:.1f}, {0[failure is one event][mean]:.2f}"
        ),
        "Events a day on the untouched weeks": "{0[untouched, a day][mean]:.1f}",
        "`link-failure` events in those weeks": "{0[untrue failures, a week][sum]:.0f}",
    }.items():
        yield label, *map(form.format, found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--network", choices=BACKBONES, action="append")
    parser.add_argument("--no-routing", dest="routing", action="store_false")
    parser.add_argument("--verbose", action="store_true", help="list what is not told well")
    args = parser.parse_args()
    for name in args.network or BACKBONES:
        figures = measured(name, args.seed, args.routing, args.verbose).T
        print(f"{name}\n{figures.round(3)}\n", flush=True)


if __name__ == "__main__":
    main()
