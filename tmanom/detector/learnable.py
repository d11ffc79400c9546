"""What part of a history a fit can learn from."""

from dataclasses import replace

import numpy as np

from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.quantities import format_duration

_FEWEST_BINS = 24


class TooLittleHistoryError(InputError):
    """More traffic would make a fit possible."""


def bins_needed(traffic: TrafficMatrix, settings: Settings) -> int:
    """The fewest measured bins that a fit takes."""
    if settings.options.method == "pca":
        return _FEWEST_BINS
    return max(_FEWEST_BINS, traffic.bins_in("1D"))


def learnable_part(history: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    """The flows that carried traffic between nodes that have been there long enough."""
    needed, measured = bins_needed(history, settings), int(history.present.sum())
    if measured < needed:
        raise TooLittleHistoryError(
            f"too little traffic to fit: {measured} measured bins, and a fit needs {needed}. "
            f"Give {format_duration((needed - measured) * history.step)} more traffic"
            + (" and a longer --history." if needed > history.bins_in(settings.history) else ".")
        )
    carried = history.values > 0
    live = carried.any(axis=0)
    groups = NodeGroups(history.flows, history.nodes)
    flow_age = np.where(live, len(history) - carried.argmax(axis=0), 0).astype(float)
    node_born = len(history) - groups.max(flow_age).reshape(2, -1).max(axis=0).astype(int)
    born = np.maximum(node_born[groups.origins.node], node_born[groups.destinations.node])
    measured_since = np.append(np.cumsum(history.present[::-1])[::-1], 0)[born]
    keep = live & (measured_since >= min(needed, measured // 2))
    if not keep.any():
        raise TooLittleHistoryError(
            "there is nothing to learn from: every flow is zero or missing for most of the "
            "history. Check the source with `tmanom inspect`."
        )
    learned = history.with_flows([history.flows[column] for column in np.flatnonzero(keep)])
    if settings.options.method == "pca" or born[keep].max() <= history.present.argmax():
        return learned
    # The zeros before a router was installed say nothing about its traffic.
    unborn = np.arange(len(history))[:, None] < born[keep]
    return replace(learned, values=np.where(unborn, np.nan, learned.values))
