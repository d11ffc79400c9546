"""The second views, by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tmanom.registry import Registry

if TYPE_CHECKING:
    from tmanom.views.clock import ClockView
    from tmanom.views.same_time import SameTimeView

VIEWS: Registry[ClockView | SameTimeView] = Registry(
    {
        "week": "tmanom.views.week:WEEK",
        "day": "tmanom.views.day:DAY",
        "estimated": "tmanom.views.estimated:ESTIMATED",
        "synthetic": "tmanom.views.synthetic:SYNTHETIC",
        "aggregated": "tmanom.views.aggregated:AGGREGATED",
    }
)
_AUTO_DAYS = {"week": 11, "day": 3, "synthetic": 0}  # so that most bins have a partner


def automatic_view(days: float) -> str:
    """The view for a history with this many days of measured traffic."""
    return next(name for name, needed in _AUTO_DAYS.items() if days >= needed)
