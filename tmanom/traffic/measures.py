"""What traffic is counted in. Every rate is a second."""

from typing import Literal

Measure = Literal["bits", "packets", "flows"]
MEASURES: tuple[Measure, ...] = ("bits", "packets", "flows")
UNITS: dict[Measure, str] = {"bits": "b/s", "packets": "p/s", "flows": "flows/s"}
