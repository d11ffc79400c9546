"""Flows estimated from node totals and link loads (Zhang, Roughan, Duffield, Greenberg 2003).

Values are bins by flows, in and out. Each bin is estimated from that bin alone, and a
missing cell stays missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tmanom.arrays import Floats, Ints, row_blocks
from tmanom.progress import track
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RIDGE = 1e-9  # on a unit diagonal: stands in for the pseudo-inverse, at the cost of one solve
_FITTING_SWEEPS = 10  # fixed, since a shared stopping rule would tie the bins together
_GRAVITY_SWEEPS = 40  # EM is slow: 10 leave errors 5% to 8% larger
_TINY = 1e-30


def gravity(values: Floats, flows: Sequence[Flow]) -> Floats:
    """Each flow as its origin's total times its destination's share of all traffic."""
    ends, estimates = _ends(flows), np.empty_like(values)
    for rows in row_blocks(*values.shape):
        estimates[rows] = _gravity(np.nan_to_num(values[rows]), ends)
    estimates[np.isnan(values)] = np.nan
    return estimates


def tomogravity(
    values: Floats, flows: Sequence[Flow], routing: Routing, link_loads: Floats | None = None
) -> Floats:
    """x = g + W A'(A W A')^+ (y - A g), clipped at zero, then fitted proportionally to y.

    The prior g is gravity, W = diag(g), and A stacks the links, ingress and egress.
    `link_loads` is bins by `routing.links`. A load that is not given, is NaN or includes a
    missing flow is taken from routing `values`. Where measured loads contradict the node
    totals, the totals win.
    """
    ends, links = _ends(flows), len(routing.links)
    paths = _paths(flows, routing, ends)
    overlaps = _overlaps(paths)
    estimates = np.empty_like(values)
    for rows in track(row_blocks(*values.shape), "Estimating flows"):
        missing = np.isnan(values[rows])
        known = np.where(missing, 0, values[rows]).astype(np.float64)
        loads = paths @ known.T
        if link_loads is not None:
            usable = np.isfinite(link_loads[rows].T) & (paths[:links] @ missing.T == 0)
            np.copyto(loads[:links], link_loads[rows].T, where=usable)
        guess = np.ascontiguousarray((_gravity(known, ends) * ~missing).T)
        estimates[rows] = np.where(missing, np.nan, _fitted(guess, loads, paths, overlaps).T)
    return estimates


def flows_from_loads(loads: Floats, routing: Routing) -> Floats:
    """Bins by `routing.flows`, from bins by `routing.links` alone; a NaN load is passed over.

    As `tomogravity`, but no node's total is known: the prior is the gravity matrix whose loads
    are nearest.
    """
    from scipy import sparse

    paths: csr_array = sparse.csr_array(routing.shares).astype(np.float64)
    ends = _ends(routing.flows)
    overlaps, estimates = _overlaps(paths), np.empty((len(loads), len(routing.flows)), loads.dtype)
    for rows in row_blocks(*estimates.shape):
        own = loads[rows].T.astype(np.float64)
        estimates[rows] = _fitted(_nearest_gravity(own, paths, ends), own, paths, overlaps).T
    return estimates


def estimated_traffic(loads: TrafficMatrix, routing: Routing) -> TrafficMatrix:
    """The flows behind `loads`. A flow is missing while no link that it crosses is measured."""
    routing = routing.with_links(loads.flows)
    values = flows_from_loads(loads.values, routing)
    values[~np.isnan(loads.values) @ routing.shares.astype(np.float32) == 0] = np.nan
    return TrafficMatrix(loads.start, loads.step, routing.flows, values)


def _nearest_gravity(loads: Floats, paths: csr_array, ends: list[Ints]) -> Floats:
    """Scale each origin's flows, then each destination's, as Poisson EM does. Bins are columns."""
    from scipy import sparse

    crossed, loads = paths.T @ ~np.isnan(loads), np.nan_to_num(loads)
    nodes = [sparse.eye_array(int(end.max()) + 1, format="csr")[:, end] for end in ends]
    guess = np.ones(crossed.shape)
    for end, members in [*zip(ends, nodes, strict=True)] * _GRAVITY_SWEEPS:
        wanted = guess * (paths.T @ (loads / (paths @ guess).clip(_TINY)))
        guess *= ((members @ wanted) / (members @ (crossed * guess)).clip(_TINY))[end]
    return guess


def _overlaps(paths: csr_array) -> csr_array:
    """Times a bin's g, this gives A W A' laid flat."""
    from scipy import sparse

    cells, (count, width) = paths.tocoo(), paths.shape
    pairs = paths.T.tocsr()[cells.col].tocoo()  # each cell, with the other cells of its flow
    rows = cells.row[pairs.row].astype(np.int64) * count + pairs.col
    overlaps: csr_array = sparse.csr_array(
        (cells.data[pairs.row] * pairs.data, (rows, cells.col[pairs.row])), (count**2, width)
    )
    return overlaps


def _fitted(prior: Floats, loads: Floats, paths: csr_array, overlaps: csr_array) -> Floats:
    """`prior` brought to `loads`, in place. Bins are columns."""
    for part in row_blocks(prior.shape[1], overlaps.shape[0]):
        prior[:, part] = _project(prior[:, part], loads[:, part], paths, overlaps)
    _fit_proportionally(prior, loads, paths)
    return prior


def _ends(flows: Sequence[Flow]) -> list[Ints]:
    """The number of each flow's origin, and of each flow's destination."""
    return [np.unique(names, return_inverse=True)[1] for names in zip(*flows, strict=True)]


def _gravity(known: Floats, ends: list[Ints]) -> Floats:
    product = np.ones(known.shape)
    for end in ends:
        order = np.argsort(end, kind="stable")
        firsts = np.unique(end[order], return_index=True)[1]
        product *= np.add.reduceat(known[:, order], firsts, axis=1, dtype=np.float64)[:, end]
    total = known.sum(axis=1, keepdims=True, dtype=np.float64)
    return product / np.where(total > 0, total, 1)


def _paths(flows: Sequence[Flow], routing: Routing, ends: list[Ints]) -> csr_array:
    """A: links, origins and destinations by flows. A flow with no route crosses no link."""
    from scipy import sparse

    position = {flow: column for column, flow in enumerate(routing.flows)}
    columns = np.array([position.get(flow, -1) for flow in flows])
    shares = np.pad(routing.shares, ((0, 0), (0, 1)))[:, columns]
    nodes = [sparse.eye_array(int(end.max()) + 1, format="csr")[:, end] for end in ends]
    paths: csr_array = sparse.vstack([sparse.csr_array(shares), *nodes], "csr").astype(np.float64)
    return paths


def _project(prior: Floats, loads: Floats, paths: csr_array, overlaps: csr_array) -> Floats:
    """The flows nearest to `prior` that give `loads`, clipped at zero. Bins are columns."""
    count = len(loads)
    normal = (overlaps @ prior).reshape(count, count, -1)
    if not (known := ~np.isnan(loads)).all():
        normal *= known * known[:, None]
    diagonal = np.einsum("iib->ib", normal)  # a view
    gap = np.where(diagonal > 0, loads - paths @ prior, 0)
    diagonal[:] = np.where(diagonal > 0, diagonal * (1 + _RIDGE), 1)
    pull = np.linalg.solve(normal.transpose(2, 0, 1), gap.T[:, :, None])[:, :, 0]
    projected: Floats = np.maximum(prior * (1 + paths.T @ pull.T), 0)
    return projected


def _fit_proportionally(guess: Floats, loads: Floats, paths: csr_array) -> None:
    """Scale the flows on each link in turn to its load, in place. Bins are columns."""
    members, shares = (np.split(array, paths.indptr[1:-1]) for array in (paths.indices, paths.data))
    for _ in range(_FITTING_SWEEPS):
        for crossing, share, load in zip(members, shares, loads, strict=True):
            part = guess[crossing]
            carried = share @ part
            wanted = np.where(np.isnan(load), carried, load)
            # A counter stuck at zero must not empty flows that the node totals need.
            part *= np.maximum(wanted, 1e-6 * carried) / np.where(carried > 0, carried, 1)
            guess[crossing] = part
