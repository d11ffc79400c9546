"""What part of a history a fit can learn from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, cached_rows
from tmanom.detector.methods import METHODS
from tmanom.detector.settings import Settings
from tmanom.errors import TooLittleHistoryError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.quantities import format_duration

_MIN_BINS = 24


def bins_needed(traffic: TrafficMatrix, settings: Settings) -> int:
    """The fewest measured bins that a fit takes."""
    follows_time = METHODS[settings.options.method].follows_time
    return max(_MIN_BINS, traffic.bins_in("1D")) if follows_time else _MIN_BINS


def learnable_part(history: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    """The flows that carried traffic between nodes that have been there long enough."""
    needed, measured = bins_needed(history, settings), int(history.present.sum())
    if measured < needed:
        fix = f"{format_duration((needed - measured) * history.step)} more traffic"
        if needed > history.bins_in(settings.history):
            fix = f"a --history, and traffic, of at least {format_duration(needed * history.step)}"
        raise TooLittleHistoryError(
            f"too little traffic to fit: {measured} measured bins, and a fit needs {needed}. "
            f"Give {fix}{', or --exclude less' * bool(settings.excluded)}."
        )
    begins = _first_rows(history.values, lambda cells: cells > 0)
    live = begins < len(history)
    groups = NodeGroups(history.flows, history.nodes)
    flow_age = (len(history) - begins).astype(float)
    node_born = len(history) - groups.max(flow_age).reshape(2, -1).max(axis=0).astype(int)
    born = np.maximum(node_born[groups.origins.node], node_born[groups.destinations.node])
    measured_since = np.append(np.cumsum(history.present[::-1])[::-1], 0)[born]
    is_old = measured_since >= min(needed, measured // 2)
    if not (keep := live & is_old).any():
        raise TooLittleHistoryError(
            "there is nothing to learn from: every flow is zero or missing for most of the "
            "history. Check the source with `tmanom inspect`."
        )
    follows_time = METHODS[settings.options.method].follows_time
    if follows_time and history.network != "links":
        # Scoring expects the others between these nodes to be idle, so the fit does too.
        has_node = groups.sum(keep.astype(float)).reshape(2, -1).sum(axis=0) > 0
        joins = has_node[groups.origins.node] & has_node[groups.destinations.node]
        keep |= joins & (history.values[history.present.argmax()] == 0)
    learned = history.with_flows([history.flows[column] for column in np.flatnonzero(keep)])
    learned = _idle_at_first(learned, born[keep] + needed)
    if not follows_time or born[keep].max() <= history.present.argmax():
        return learned
    # The zeros before a router was installed say nothing about its traffic.
    unborn = np.arange(len(history))[:, None] < born[keep]
    return replace(learned, values=np.where(unborn, np.nan, learned.values))


def _first_rows(cells: Floats, holds: Callable[[Floats], Bools]) -> Ints:
    """Each column's first row in which a condition holds, or the number of rows."""
    first, left = np.full(cells.shape[1], len(cells)), np.arange(cells.shape[1])
    for rows in cached_rows(*cells.shape):
        met = holds(cells[rows, left])
        found = met.any(axis=0)
        first[left[found]] = rows.start + met[:, found].argmax(axis=0)
        if not len(left := left[~found]):
            break
    return first


def _idle_at_first(history: TrafficMatrix, due: Ints) -> TrafficMatrix:
    """A flow whose data begins after row `due` had been idle wherever its origin reported.

    Scoring expects the same of a flow that the fit has not seen. Without it, a flood between two
    nodes that never talk would be learned as that flow's normal.
    """
    first = _first_rows(history.values, lambda cells: ~np.isnan(cells))
    if not (late := first > due).any():
        return history
    missing = np.isnan(history.values)
    origins = NodeGroups(history.flows, history.nodes).origins
    reported = origins.of_flows(origins.reduce(np.maximum, ~missing)) > 0
    idle = reported & (np.arange(len(history))[:, None] < first * late)
    return replace(history, values=np.where(idle, 0, history.values))
