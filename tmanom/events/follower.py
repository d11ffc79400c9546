"""A track among the columns of a run of bins."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.events.bins import Bins
from tmanom.events.event import SILENT_KINDS
from tmanom.events.reading import Reading, SideColumns
from tmanom.events.track import Track
from tmanom.traffic.measures import Measure


class Follower:
    """Make a new one whenever the track's sides change."""

    def __init__(self, track: Track, bins: Bins) -> None:
        self.track, self.bins = track, bins
        self.sides = [SideColumns(side, bins) for side in track.sides]
        self.is_silent = track.kind in SILENT_KINDS
        self.reading: Reading | None = None  # None whenever a newer event takes or frees its flows
        self.peak_row: int | None = None  # of a peak whose figures are still to be taken

    @cached_property
    def columns(self) -> Ints:
        """Those of its sides."""
        columns = np.concatenate([np.zeros(0, np.intp), *(side.columns for side in self.sides)])
        return np.unique(columns[columns >= 0])

    @cached_property
    def _changed(self) -> dict[int, Ints]:
        """By direction, the columns whose change it accounts for."""
        found = {}
        for sign in (1, -1):
            touched = self.bins.columns.of(
                load.link for load in self.track.touched if sign * load.change > 0
            )
            columns = np.concatenate(
                [touched, *(own.columns for own in self.sides if own.side.sign == sign)]
            )
            found[sign] = columns[columns >= 0]
        return found

    def has_measure(self, measure: Measure) -> bool:
        return any(side.measure == measure for side in self.track.sides)

    def holds(self, columns: Ints, sign: int) -> Bools:
        return self.bins.columns.mask(self._changed[sign])[columns]

    def share_of(self, columns: Ints, sign: int, gap: Floats) -> float:
        """How much of the change of those columns lies on its own."""
        sizes = (sign * gap[columns]).clip(0)
        return float(sizes[self.holds(columns, sign)].sum() / (sizes.sum() or 1))

    def share_in(self, masks: dict[int, Bools]) -> float:
        """How much of its change lies on those columns, by direction: the least of any side."""
        return min(
            (
                float(own.parts[masks[own.side.sign][own.columns] & (own.columns >= 0)].sum())
                for own in self.sides
            ),
            default=0.0,
        )
