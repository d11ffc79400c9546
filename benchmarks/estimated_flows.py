"""How far the flows that `convert --links --routing` estimates lie from the true ones."""

import os
from pathlib import Path

import numpy as np

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.routing import read_routing
from tmanom.traffic.routing import OUTSIDE
from tmanom.views.tomogravity import flows_from_loads

DATA = Path(os.environ["TMANOM_SHARED"], "data")
EVERY = 37  # bins; prime, so that all hours are sampled
NOISE = 0.02

for name, year in (("abilene", 2004), ("geant", 2005)):
    traffic = read_traffic([DATA / f"{name}-{year}.parquet"], ReadOptions())
    traffic = traffic.with_flows([flow for flow in traffic.flows if len(set(flow)) == 2])
    true = np.nan_to_num(traffic.values[traffic.present][::EVERY])
    inner = read_routing(DATA / f"{name}-links.csv", traffic, ReadOptions())
    edges = [link for node in traffic.nodes for link in ((OUTSIDE, node), (node, OUTSIDE))]
    for label, routing in (
        ("links", inner),
        ("and edges", inner.with_links([*inner.links, *edges])),
    ):
        loads = true @ routing.shares.T
        loads *= 1 + NOISE * np.random.default_rng(0).standard_normal(loads.shape)
        errors = abs(flows_from_loads(loads, routing) - true).sum(axis=1) / true.sum(axis=1)
        print(f"{name}, {label}: {np.median(errors):.2f}")
