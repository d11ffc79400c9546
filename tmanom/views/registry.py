"""The second views, by name."""

from collections.abc import Callable
from typing import NamedTuple

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.aggregated import aggregated_view
from tmanom.views.day import day_view
from tmanom.views.estimated import estimated_view
from tmanom.views.synthetic import synthetic_view
from tmanom.views.week import week_view


class ClockView(NamedTuple):
    """Made from other times, so it is known ahead.

    It maps days by times of day by columns to the same days and times. Unknown cells are NaN.
    """

    build: Callable[[Floats], Floats]
    min_days: float = 0


class SameTimeView(NamedTuple):
    """Made from the bins themselves: bins by columns, in bit/s."""

    build: Callable[[TrafficMatrix, Routing | None], Floats]
    min_days: float = 0


VIEWS: dict[str, ClockView | SameTimeView] = {
    "week": ClockView(week_view, min_days=7.5),
    "day": ClockView(day_view, min_days=1.5),
    "synthetic": ClockView(synthetic_view),
    "estimated": SameTimeView(estimated_view),
    "aggregated": SameTimeView(aggregated_view),
}
_AUTO_DAYS = {"week": 11, "day": 3, "synthetic": 0}  # so that most bins have a partner


def automatic_view(days: float) -> str:
    """The view for a history with this many days of measured traffic."""
    return next(name for name, needed in _AUTO_DAYS.items() if days >= needed)
