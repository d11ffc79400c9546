"""What traffic is counted in. Every rate is a second."""

from typing import Literal

Measure = Literal["bits", "packets", "flows"]
MEASURES: tuple[Measure, ...] = ("bits", "packets", "flows")
