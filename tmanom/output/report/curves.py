"""The observed and expected traffic around an event, laid out for `event.html` to draw.

A page holds hundreds of these, and a matplotlib figure is far too slow and large for that.
"""

# matplotlib.dates has no annotations.
# mypy: allow-untyped-calls

from datetime import datetime
from itertools import permutations
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib.dates import AutoDateLocator, num2date
from matplotlib.ticker import MaxNLocator

from tmanom.arrays import Floats, Ints
from tmanom.events.event import Event
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of

WIDTH, HEIGHT = 540, 190
_MOST_STEPS = 180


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


def curves(event: Event, traffic: TrafficMatrix, expected: Floats, zone: ZoneInfo) -> Curves:
    first, stop = traffic.row_at(event.start), traffic.row_at(event.end)
    margin = max(traffic.bins_in("3h"), 12, (stop - first) // 2)
    rows = slice(max(first - margin, 0), min(stop + margin, len(traffic)))
    start, end = (traffic.time_of(row).tz_convert(zone) for row in (rows.start, rows.stop))
    sums = {
        name: _totals(traffic.values[rows, columns], expected[rows, columns])
        for name, columns in _subjects(event, traffic).items()
    }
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


def tick_label(time: datetime) -> str:
    return f"{time:%H:%M}" if time.hour or time.minute else f"{time.day} {time:%b}"


def _subjects(event: Event, traffic: TrafficMatrix) -> dict[str, Ints]:
    """The columns that `event.where` speaks of; those of a shift make two curves."""
    culprits = [each.flow for each in event.flows]
    for pair in permutations(culprits, 2) if event.kind == "shift" else ():
        if event.where == "from {} to {}".format(*pair):
            return {str(flow): columns_of([flow], traffic.flows) for flow in pair}

    def is_meant(flow: Flow) -> bool:
        origin, destination = flow
        return event.where in (f"from {origin}", f"to {destination}", *flow, "all nodes")

    columns = np.flatnonzero(list(map(is_meant, traffic.flows)))
    if len(columns):
        return {event.where: columns}
    named = [flow for flow in culprits if str(flow) == event.where]
    return {event.where if named else "its flows": columns_of(named or culprits, traffic.flows)}


def _totals(observed: Floats, expected: Floats) -> Floats:
    """Both by bins, over the same flows unless one is wholly unknown: a gap is not a drop."""
    cells = np.array([observed, expected], float)
    known = ~np.isnan(cells)
    counted = np.where(known.all(axis=0).any(axis=1, keepdims=True), known.all(axis=0), known)
    return np.where(counted.any(axis=2), cells.sum(axis=2, where=counted), np.nan)


def _steps(heights: Floats) -> list[str]:
    """A stepped path for each of two rows. Where bins share a step, the oddest one is drawn."""
    bins = heights.shape[1]
    blocks = np.array_split(np.arange(bins), min(bins, _MOST_STEPS))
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
