"""Fit a model on a span of history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, known_median
from tmanom.detector.departures import Departures
from tmanom.detector.evidence import fit_yardstick
from tmanom.detector.forecast import Forecaster
from tmanom.detector.learnable import learnable_part
from tmanom.detector.limits import QUIET_GAP, calibrated_limit, matching_sums, nominal_limit
from tmanom.detector.model import Model, Scored, hours_of
from tmanom.detector.normal import fit_normal_subspace
from tmanom.detector.settings import Settings
from tmanom.detector.textbook import Projector, fit_textbook_pca
from tmanom.errors import UsageError
from tmanom.subspace.limits import PowerSums
from tmanom.subspace.svd import row_blocks
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups

LOG_OFFSET = 0.15  # of a mean flow, added before the log so that tiny flows are not magnified
_BATCH_CELLS = 1 << 25


class _Baseline(NamedTuple):
    view: str | None
    components: int
    baseline: Forecaster | Projector
    expected: Floats
    spread: Floats
    sums: PowerSums | None


def fit(history: TrafficMatrix, settings: Settings) -> Scored:
    """The history, scored by the model that was fitted on it."""
    return next(fit_each(history, settings, [settings.options.components]))


def fit_each(
    history: TrafficMatrix, settings: Settings, counts: Sequence[int | None]
) -> Iterator[Scored]:
    """A fit for each component count (None lets the data choose), from one decomposition."""
    history = settings.without_excluded(history)
    learned = learnable_part(history, settings)
    if max(count or 0 for count in counts) >= max(2, len(learned.flows)):
        raise UsageError(
            f"--components must be below the number of flows with traffic, {len(learned.flows)}."
        )
    blocks = row_blocks(*learned.values.shape)
    totals = np.concatenate([np.nansum(learned.values[rows], axis=1) for rows in blocks])
    total = float(np.median(totals[totals > 0]))
    hours, groups = hours_of(history, settings.zone), NodeGroups(learned.flows, learned.nodes)
    if settings.options.method == "pca":
        baselines = _textbook(learned, hours, counts)
    else:
        baselines = _multiview(learned, hours, total, settings, counts)
    day = np.stack(
        [
            known_median(learned.values[hours == hour if hour in hours else hours >= 0])
            for hour in range(24)
        ]
    )
    for each in baselines:
        departures = Departures(learned.values, each.expected, each.spread, hours, total)
        yardstick, q = fit_yardstick(departures, groups)
        q = np.where(
            learned.present, q if each.sums is None else departures.squared_residual(), np.nan
        )
        limit = fit_limit(q, each.sums, learned, total, settings)
        model = Model(
            each.view, each.components, learned.nodes, learned.flows, total,
            each.baseline, yardstick, limit, day,
        )  # fmt: skip
        yield Scored(history, model, departures, q)


def _textbook(
    history: TrafficMatrix, hours: Ints, counts: Sequence[int | None]
) -> Iterator[_Baseline]:
    pca = fit_textbook_pca(history, max(count or 1 for count in counts))
    for count in counts:
        axes = pca.axes[:, : count or pca.three_sigma_components()].T
        projector = Projector(pca.mean, axes)
        expected, spread = projector.run(history.values, hours)
        yield _Baseline(None, len(axes), projector, expected, spread, pca.residual_sums(len(axes)))


def _multiview(
    history: TrafficMatrix,
    hours: Ints,
    total: float,
    settings: Settings,
    counts: Sequence[int | None],
) -> Iterator[_Baseline]:
    offset = LOG_OFFSET * total / len(history.flows)
    normal = fit_normal_subspace(history, offset, settings)
    sizes = [min(count or normal.chosen_components(), len(normal.correlations)) for count in counts]
    at_once = max(1, _BATCH_CELLS // history.values.size)
    for first in range(0, len(sizes), at_once):
        batch = sizes[first : first + at_once]
        forecaster = Forecaster.fit(history, hours, normal, batch)
        expected, spread = forecaster.run(history.values, hours)
        for index, size in enumerate(batch):
            own = forecaster.variant(index, size)
            yield _Baseline(normal.pair.view, size, own, expected[:, index], spread[:, index], None)


def fit_limit(
    q: Floats, sums: PowerSums | None, history: TrafficMatrix, total: float, settings: Settings
) -> float:
    options = settings.options
    if options.limit == "calibrated":
        limit = calibrated_limit(q, options, history.bins_in("1D"), history.bins_in(QUIET_GAP))
    else:
        limit = nominal_limit(sums or matching_sums(q), options)
    # On noiseless traffic Q is rounding error, which must not set the limit.
    return max(limit, (1e-6 * total) ** 2 if sums else 0.05)
