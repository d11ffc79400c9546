"""The detector's options, checked and parsed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.detector.min_size import MinSize
from tmanom.detector.options import DetectOptions
from tmanom.detector.parameters import DetectorParameters
from tmanom.errors import UsageError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import parse_duration, parse_window, parse_zone
from tmanom.traffic.routing import Routing

DEFAULT_HISTORY = "14d"
MAX_COMPONENTS = 1000


@dataclass(frozen=True, eq=False)
class Settings:
    options: DetectOptions
    zone: ZoneInfo
    history: pd.Timedelta
    refit: pd.Timedelta | None
    excluded: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    min_size: MinSize
    routing: Routing | None  # if the traffic's columns are links, it has every flow
    unlearned: Callable[[TrafficMatrix], TrafficMatrix] | None = None  # hides what is only scored
    parameters: DetectorParameters = field(default_factory=DetectorParameters)

    @classmethod
    def parse(
        cls, options: DetectOptions, timezone: str | None = None, routing: Routing | None = None
    ) -> Settings:
        if options.components is not None and not 1 <= options.components <= MAX_COMPONENTS:
            raise UsageError(f"--components must be from 1 to {MAX_COMPONENTS}.")
        if not 0 < options.alarms_per_day < math.inf:
            raise UsageError("--alarms-per-day must be a number above 0, such as 0.5 or 2.")
        if not 0.5 <= options.confidence < 1:
            raise UsageError("--confidence must be at least 0.5 and below 1, such as 0.999.")
        zone = parse_zone(timezone)
        never = options.refit.strip().lower() == "never"
        return cls(
            options,
            zone,
            parse_duration(options.history or DEFAULT_HISTORY, "--history"),
            None if never else parse_duration(options.refit, "--refit"),
            tuple(parse_window(text, zone, "--exclude") for text in options.exclude or ()),
            MinSize.parse(options.min_size or "0%", "--min-size"),
            routing,
        )

    def without_excluded(self, traffic: TrafficMatrix) -> TrafficMatrix:
        """`traffic` with the bins that touch an excluded window made missing."""
        inside = np.zeros(len(traffic), bool)
        for start, end in self.excluded:
            inside |= (traffic.times + traffic.step > start) & (traffic.times < end)
        if not inside.any():
            return traffic
        return replace(traffic, values=np.where(inside[:, None], np.nan, traffic.values))
