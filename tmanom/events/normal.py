"""What was normal before an event, carried on while the detector learns the event itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, pick
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import RECENT, Bin, Bins
from tmanom.events.changes import Attribution
from tmanom.traffic.matrix import Flow


class Reading(NamedTuple):
    """A side's flows in one bin, in bit/s; 0 for those that do not count in it."""

    observed: Floats
    normal: Floats
    beside: float  # the observed sum of the flows that are left to narrower events
    growth: float  # of the normal, since the event opened
    change: float  # in the side's own direction
    noise: float  # of their sum
    lost: float  # the share of steady traffic that is gone, against the normal and the usual


@dataclass(eq=False)
class Side:
    """Flows that rose together or fell together. An event has one side, and a move two."""

    sign: int
    flows: tuple[Flow, ...]
    columns: Ints  # in the model; -1 for a flow that it has forgotten
    sources: Ints  # in the traffic
    before: Floats  # each flow's expected rate when the event opened
    noise: Floats
    day: Floats  # their usual sum in each hour of the day, as the model had it then
    shape: Floats  # likewise for their normal: what is above the usual follows the whole network
    load: float  # how busy the rest of the network has lately been, against its usual
    scale: float  # `shape` times `load` at the opening
    level: Floats  # each flow's recent change, at the scale of the opening
    is_steady: bool  # its loss would be an outage

    @classmethod
    def of(cls, now: Bin, cause: Cause, found: Attribution, sign: int) -> Side:
        columns = found.sides[sign]
        flows = tuple(now.model.flows[column] for column in columns.tolist())
        day, before = now.model.usual_day[:, columns].sum(axis=1), found.expected[columns]
        unusual = max(float(before.sum() - now.on(day)), 0) + now.bins.negligible
        whole = now.bins.usual_total + now.bins.negligible
        shape, noise = day + unusual * whole / now.on(whole), found.noise[columns]
        is_steady = found.location.scope != "move"
        if found.location.scope == "flow":  # not if it is often idle, noisy, or ending a burst
            rate, usual = float(before[0]), float(now.on(day))
            is_steady = day.min() > now.bins.negligible and rate < tuning.MUCH_WORSE * usual
            is_steady = bool(is_steady and tuning.SIGNIFICANT * noise[0] < rate)
        load = now.load(now.recent, columns) or now.load(cause.expected, columns) or 1.0
        return cls(
            sign, flows, *now.bins.columns(flows), before, noise, day, shape, load,
            float(now.on(shape)) * load, found.change[columns], is_steady,
        )  # fmt: skip

    def find(self, bins: Bins) -> None:
        """Keep up with a model, or traffic, whose flows may have changed."""
        self.columns, self.sources = bins.columns(self.flows)

    def is_within(self, columns: Ints | tuple[()]) -> bool:
        """Whether all but a minor part of this side's change is on those flows."""
        sizes = np.maximum(self.sign * self.level, 0)
        return bool(sizes[np.isin(self.columns, columns)].sum() > (1 - tuning.MINOR) * sizes.sum())

    def growth(self, now: Bin) -> float:
        """The normal now, as a multiple of that at the opening."""
        return float(now.on(self.shape)) * self.load / self.scale

    def usual(self, now: Bin) -> float:
        """What the history had for these flows, at this hour and this load of the network."""
        return float(now.on(self.day)) * self.load

    def apart(self) -> Ints:
        """The columns that say nothing of how busy the rest of the network is."""
        return self.columns

    def follow_load(self, now: Bin) -> None:
        """Slowly, so that a weekend moves the normal and a collapse of the network does not."""
        if load := now.load(now.observed, self.apart()):
            gain = min(now.bins.step / RECENT, 1)
            self.load *= min(max(load / self.load, 0.5), 2) ** gain

    def read(self, now: Bin, taken: Bools | None = None) -> Reading | None:
        """The side without the model's flows that are `taken`; None if the bin tells nothing."""
        observed = pick(now.bins.traffic.values[now.row], self.sources, np.nan)
        counted = ~np.isnan(observed)
        if taken is not None and (own := counted & ~taken[self.columns]).any():
            counted = own
        if not counted.any():
            return None
        usual, growth = self.usual(now), self.growth(now)
        beside, normal = 0.0, self.before * growth
        if not counted.all():
            beside = float(np.nansum(observed[~counted]))
            observed, normal = np.where(counted, observed, 0), normal * counted
        seen, expected, whole = float(observed.sum()), float(normal.sum()), float(self.before.sum())
        usual *= expected / (whole * growth or 1)
        # A history that holds an earlier outage may have nothing for the usual.
        due = (
            min(expected, max(usual, now.bins.negligible))
            if self.sign < 0 and self.is_steady
            else 0
        )
        change, noise = self.sign * (seen - expected), np.linalg.norm(self.noise[counted]) * growth
        return Reading(
            observed, normal, beside, growth, change, float(noise), 1 - seen / due if due else 0.0
        )

    def learn(self, reading: Reading) -> None:
        self.level = (self.level + (reading.observed - reading.normal) / reading.growth) / 2
