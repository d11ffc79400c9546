"""What part of a history a fit can learn from."""

from dataclasses import replace
from itertools import compress

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.method import method_named
from tmanom.detector.settings import Settings
from tmanom.errors import TooLittleHistoryError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration

_MIN_BINS = 24


def bins_needed(traffic: TrafficMatrix, settings: Settings) -> int:
    """The fewest measured bins that a fit takes."""
    follows_time = method_named(settings.options.method).follows_time
    return max(_MIN_BINS, traffic.bins_in("1D")) if follows_time else _MIN_BINS


def learnable_part(history: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    """Every flow or series that has a value; of links, those that have carried traffic."""
    needed, measured = bins_needed(history, settings), int(history.present.sum())
    if measured < needed:
        fix = f"{format_duration((needed - measured) * history.step)} more traffic"
        if needed > history.bins_in(settings.history):
            fix = f"a --history, and traffic, of at least {format_duration(needed * history.step)}"
        raise TooLittleHistoryError(
            f"too little traffic to fit: {measured} measured bins, and a fit needs {needed}. "
            f"Give {fix}{', or --exclude less' * bool(settings.excluded)}."
        )
    has_begun = np.logical_or.accumulate(np.fmax.reduce(history.values, axis=1) > 0)
    if (has_begun & history.present).sum() < min(needed, measured // 2):
        raise TooLittleHistoryError(
            "there is nothing to learn from: every flow is zero or missing for most of the "
            "history. Check the source with `tmanom inspect`."
        )
    highest = np.fmax.reduce(history.values)
    if history.network == "links":
        return history.with_flows(list(compress(history.flows, highest > 0)))
    return _idle_at_first(history.with_flows(list(compress(history.flows, highest >= 0))), needed)


def _idle_at_first(history: TrafficMatrix, bins: int) -> TrafficMatrix:
    """A flow that has no value in so many first bins had been idle until it has one.

    Scoring expects the same of a flow that the fit has not seen. Without it, a flood from a source
    that never sent before would be learned as that source's normal.
    """
    first = np.flatnonzero(history.present)[:bins]
    if not len(late := np.flatnonzero(np.isnan(history.values[first]).all(axis=0))):
        return history
    is_before = np.logical_and.accumulate(np.isnan(history.values[:, late]))

    def filled(cells: Floats) -> Floats:
        cells, is_present = cells.copy(), ~np.isnan(np.fmax.reduce(cells, axis=1, keepdims=True))
        cells[:, late] = np.where(is_before & is_present, 0, cells[:, late])
        return cells

    measures = {name: filled(cells) for name, cells in history.measures.items()}
    return replace(history, values=filled(history.values), measures=measures)
