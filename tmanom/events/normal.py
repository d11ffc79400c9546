"""What was normal before an event, carried on while the detector learns the event itself."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin, Bins
from tmanom.events.changes import Attribution
from tmanom.traffic.matrix import Flow

_sum = np.add.reduce  # twice as quick as the method on a few flows


class Reading(NamedTuple):
    """A side's flows in one bin, in bit/s; 0 for those that do not count in it."""

    observed: Floats
    normal: Floats
    beside: float  # the observed sum of the flows that are left to narrower events
    growth: float  # of the normal, since the event opened
    change: float  # in the side's own direction
    noise: float  # of their sum
    lost: float  # the share of steady traffic that is gone, against the normal and the usual

    @property
    def share(self) -> float:
        """Of the normal, that was observed."""
        return float(_sum(self.observed) / (_sum(self.normal) or np.inf))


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
        load = now.load(columns, now.recent) or now.load(columns, cause.expected) or 1.0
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
        if load := now.load(self.apart()):
            self.load *= min(max(load / self.load, 0.5), 2) ** now.bins.recent_share

    def read(self, now: Bin, taken: Bools | None = None) -> Reading | None:
        """The side without the model's flows that are `taken`; None if the bin tells nothing."""
        observed = now.rates[self.sources]
        growth, beside, noise = self.growth(now), 0.0, self.noise
        normal = self.before * growth
        whole, seen = float(_sum(normal)), float(_sum(observed))
        is_taken = None if taken is None else taken[self.columns]
        if math.isnan(seen) or (is_taken is not None and np.count_nonzero(is_taken)):
            counted = ~np.isnan(observed)
            if is_taken is not None and (own := counted & ~is_taken).any():
                beside, counted = float(observed[counted & is_taken].sum()), own
            if not counted.any():
                return None
            observed, normal, noise = (
                np.where(counted, observed, 0),
                normal * counted,
                noise[counted],
            )
            seen, expected = float(observed.sum()), float(normal.sum())
        else:
            expected = whole
        lost = 0.0
        if self.sign < 0 and self.is_steady:
            # A history that holds an earlier outage may have nothing for the usual.
            usual = max(self.usual(now) * expected / (whole or 1), now.bins.negligible)
            lost = 1 - seen / due if (due := min(expected, usual)) else 0.0
        change, spread = self.sign * (seen - expected), math.sqrt(noise @ noise) * growth
        return Reading(observed, normal, beside, growth, change, spread, lost)

    def learn(self, reading: Reading) -> None:
        self.level = (self.level + (reading.observed - reading.normal) / reading.growth) / 2
