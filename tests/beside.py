"""A small network whose links are polled beside its flows."""

from functools import cache
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
from scenes import at, network

# A ring with one chord. No two paths cost the same, so each flow's route can be written down.
WEIGHTS = {"AB": 10, "BC": 11, "CD": 13, "DE": 17, "EF": 25, "AF": 41, "BE": 32}
SINCE, START = at(4, 6), at(4, 8)


def flows():
    return network(nodes=6, days=5, step="15min", seed=2)[: at(4, 18)]


def write_topology(folder):
    path = folder / "links.csv"
    rows = (f"{a},{b},{weight}\n{b},{a},{weight}\n" for (a, b), weight in WEIGHTS.items())
    path.write_text("source,target,weight\n" + "".join(rows))
    return path


def _route(origin, destination, without):
    weights = {pair: weight for pair, weight in WEIGHTS.items() if pair != without}
    others = set("ABCDEF") - {origin, destination}
    paths = [(origin, *via, destination) for n in range(5) for via in permutations(others, n)]
    hops = [list(pairwise(path)) for path in paths]
    return min(hops, key=lambda own: sum(weights.get("".join(sorted(h)), np.inf) for h in own))


@cache
def _shares(names, without):
    links = [link for pair in WEIGHTS for link in (tuple(pair), tuple(pair[::-1]))]
    routes = [() if name[0] == name[-1] else _route(name[0], name[-1], without) for name in names]
    shares = [[float(link in route) for link in links] for route in routes]
    return pd.DataFrame(shares, list(names), ["->".join(link) for link in links])


def routed(frame, without=None):
    """The true loads, or those with one link out of service."""
    return frame.fillna(0) @ _shares(tuple(frame), without)


def polled(loads):
    """With up to 5% of overhead, and 2% of noise."""
    rng = np.random.default_rng(0)
    return loads * rng.uniform(1, 1.05, loads.shape[1]) * rng.normal(1, 0.02, loads.shape)


def changed(frame, names, factor, start=START, length="2h"):
    """`names` is a regular expression."""
    rows = (frame.index >= start) & (frame.index < start + pd.Timedelta(length))
    frame = frame.copy()
    frame.loc[rows, frame.columns.str.contains(names)] *= factor
    return frame
