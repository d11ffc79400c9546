"""How far the flows that `convert --links --routing` estimates lie from the true ones."""

from functools import partial

import numpy as np
from weeks import BACKBONES, FILES, TOPOLOGIES, path

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.routing import read_routing
from tmanom.traffic.routing import OUTSIDE
from tmanom.views.tomogravity import flows_from_loads

EVERY = 37  # bins; prime, so that all hours are sampled
NOISE = 0.02


def error(network, with_edges):
    traffic = read_traffic([path(FILES[network])], ReadOptions())
    traffic = traffic.with_flows([flow for flow in traffic.flows if len(set(flow)) == 2])
    true = np.nan_to_num(traffic.values[traffic.present][::EVERY])
    routing = read_routing(path(TOPOLOGIES[network]), traffic, ReadOptions())
    if with_edges:
        edges = [link for node in traffic.nodes for link in ((OUTSIDE, node), (node, OUTSIDE))]
        routing = routing.with_links([*routing.links, *edges])
    loads = true @ routing.shares.T
    loads *= 1 + NOISE * np.random.default_rng(0).standard_normal(loads.shape)
    errors = abs(flows_from_loads(loads, routing) - true).sum(axis=1) / true.sum(axis=1)
    return f"{np.median(errors):.2f}"


def table():
    yield "Measured", *BACKBONES
    for label, with_edges in (("Links", False), ("Links and edge interfaces", True)):
        yield label, *(partial(error, network, with_edges) for network in BACKBONES)
