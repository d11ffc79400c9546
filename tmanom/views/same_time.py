"""Views that are made from the bins themselves."""

from collections.abc import Callable
from typing import NamedTuple

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing


def _flow_names(traffic: TrafficMatrix, routing: Routing | None) -> list[str]:
    return traffic.columns()["bits"]


class SameTimeView(NamedTuple):
    """`build` gives bins by columns, in bit/s, and `columns` their names."""

    build: Callable[[TrafficMatrix, Routing | None], Floats]
    min_days: float = 0
    columns: Callable[[TrafficMatrix, Routing | None], list[str]] = _flow_names
