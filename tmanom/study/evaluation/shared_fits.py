"""The rolling fits of the untouched traffic, made once and used for every round of incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.model import Model, Scored
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import TrafficMatrix


@dataclass(eq=False)
class SharedFits(RollingFit):
    """Keeps its fits as it advances, and can then score a changed copy of that traffic.

    A fit on untouched traffic knows nothing of an incident under way, and would meet a slow one
    as a sudden step. So where bins are `busy`, the model before it goes on.
    """

    # By the row of each fit: the model until then, and the new one.
    fits: dict[int, tuple[Model | None, Model]] = field(default_factory=dict)

    def refit(self, traffic: TrafficMatrix, row: int, settings: Settings) -> None:
        before = self.model
        super().refit(traffic, row, settings)
        if self.model is not None and self.model is not before:
            self.fits[row] = before, self.model

    def replay(
        self, changed: TrafficMatrix, untouched: TrafficMatrix, busy: Bools, settings: Settings
    ) -> Iterator[Scored]:
        """Score `changed`. With no busy bin, the untouched traffic scores as it did at first."""
        takeovers = self._takeovers(busy)
        for first, stop in pairwise([*takeovers, len(changed)]):
            row = takeovers[first][-1]
            model = self.fits[row][1]
            for caught_up in _scored(model, untouched.rows(row, first), settings):
                model = caught_up.model
            yield from _scored(model, changed.rows(first, stop), settings)

    def overtime(
        self, untouched: TrafficMatrix, busy: Bools, settings: Settings
    ) -> Iterator[Scored]:
        """The untouched bins in which `replay` lets a model go on, scored by that model."""
        for stop, (row, *_) in self._takeovers(busy).items():
            if (before := self.fits[row][0]) is not None:
                yield from _scored(before, untouched.rows(row, stop), settings)

    def _takeovers(self, busy: Bools) -> dict[int, Sequence[int]]:
        """Each row at which a model takes over, with the fits that fell due since the last."""
        free, found = np.flatnonzero(~np.append(busy, False)), dict[int, Sequence[int]]()
        for row, (before, _) in self.fits.items():
            first = row if before is None else int(free[np.searchsorted(free, row)])
            found[first] = [*found.get(first, ()), row]
        return found


def _scored(model: Model, bins: TrafficMatrix, settings: Settings) -> Iterator[Scored]:
    """A day at a time, which bounds the memory."""
    day = bins.bins_in("1D")
    for first in range(0, len(bins), day):
        scored = model.score(bins.rows(first, first + day), settings.zone)
        model = scored.model
        yield scored
