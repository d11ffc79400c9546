"""What made a bin's Q pass the limit."""

from typing import Literal, NamedTuple

from tmanom.arrays import Floats, Ints
from tmanom.traffic.measures import Measure

Level = Literal["flow", "shift", "origin", "destination", "network"]
Span = Literal["short", "long"]


class Cause(NamedTuple):
    """One series that stands out in one bin. Rates are in its measure, for every flow."""

    level: Level
    columns: Ints  # the series' flows; of a shift, the one that fell and then the one that rose
    rose: bool
    span: Span  # against the last hour or so, or against the last day
    score: float  # this series' own part of Q, over the limit
    expected: Floats  # by that span
    spread: Floats  # each flow's noise about it; 0 under pca
    measure: Measure = "bits"
