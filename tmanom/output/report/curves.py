"""The observed and expected traffic around an event, laid out for `event.html` to draw.

A page holds hundreds of these, and a matplotlib figure is far too slow and large for that.
"""

# matplotlib.dates has no annotations.
# mypy: allow-untyped-calls

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib.dates import AutoDateLocator, num2date
from matplotlib.ticker import MaxNLocator

from tmanom.arrays import Floats
from tmanom.events.event import Event
from tmanom.output.plots import tick_label
from tmanom.study.explanation.links import link_places
from tmanom.study.explanation.series import Surroundings, places_of
from tmanom.traffic.matrix import TrafficMatrix

WIDTH, HEIGHT = 540, 190
_MAX_STEPS = 180


class Line(NamedTuple):
    name: str
    observed: str  # SVG paths
    expected: str


class Curves(NamedTuple):
    lines: list[Line]
    during: tuple[float, float]  # the event's left edge and width
    times: list[tuple[float, str]]  # ticks
    rates: list[tuple[float, float]]
    width: int = WIDTH
    height: int = HEIGHT


def curves(event: Event, traffic: TrafficMatrix, zone: ZoneInfo) -> Curves | None:
    is_of_flows = event.basis == "flows"
    if not is_of_flows and traffic.loads is not None:
        traffic = traffic.loads
    around = Surroundings.of(event, traffic, zone)
    rows = around.shown
    sums = {
        place.name: np.array(pair)[:, rows]
        for place in (places_of(event, traffic.flows) if is_of_flows else link_places(event))
        if (pair := around.rates(place, event.measure)) is not None
    }
    if not sums:
        return None
    start, end = (around.traffic.time_of(row).tz_convert(zone) for row in (rows.start, rows.stop))
    highest = max(np.nan_to_num(each).max() for each in sums.values())
    rates = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, max(highest, 4))
    days = AutoDateLocator(zone, minticks=3, maxticks=9).tick_values(start, end)
    ticks = [time for time in num2date(days, zone) if start <= time <= end]

    def x_of(time: datetime) -> float:
        return round(WIDTH * ((time - start) / (end - start)), 1)

    return Curves(
        [Line(name, *_steps(HEIGHT * (1 - each / rates[-1]))) for name, each in sums.items()],
        (x_of(event.start), round(x_of(event.end) - x_of(event.start), 1)),
        [(x_of(time), tick_label(time)) for time in ticks],
        [(round(HEIGHT * (1 - rate / rates[-1]), 1), rate) for rate in rates],
    )


def _steps(heights: Floats) -> list[str]:
    """A stepped path for each of two rows. Where bins share a step, the oddest one is drawn."""
    bins = heights.shape[1]
    blocks = np.array_split(np.arange(bins), min(bins, _MAX_STEPS))
    apart = np.nan_to_num(np.abs(heights[0] - heights[1]), nan=-1)
    shown = heights[:, [block[apart[block].argmax()] for block in blocks]]
    edges = [f"{WIDTH * row / bins:.0f}" for row in (*(block[0] for block in blocks), bins)]
    return [
        "".join(
            f"{'V' if step and not np.isnan(line[step - 1]) else f'M{edges[step]} '}"
            f"{line[step]:.0f}H{edges[step + 1]}"
            for step in np.flatnonzero(~np.isnan(line))
        )
        for line in shown
    ]
