"""The detector's options, as users give them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from tmanom.detector.methods import METHODS
from tmanom.options import one_of, option
from tmanom.views.registry import VIEWS

if TYPE_CHECKING:
    Method = str
    View = str
else:
    Method = Literal[tuple(METHODS)]
    View = Literal[("auto", *VIEWS)]
Limit = Literal["calibrated", "jackson-mudholkar", "box"]


@dataclass(frozen=True, kw_only=True)
class DetectOptions:
    """The detector."""

    method: Method = option(
        "cca", f"How the normal subspace is learned: {one_of(METHODS)}.", "NAME"
    )
    views: View = option("auto", f"The second view: auto, {one_of(VIEWS)}.", "NAME")
    components: int | None = option(
        None, "Size of the normal subspace. Default: chosen from the data.", "N"
    )
    history: str | None = option(
        None,
        "How much traffic a fit sees. Default: 14d, but all of it in a pca review.",
        "DURATION",
    )
    refit: str = option("1d", "How often a rolling fit is renewed, or never.", "DURATION")
    limit: Limit = option(
        "calibrated", "The limit of Q: calibrated, jackson-mudholkar or box.", "NAME"
    )
    alarms_per_day: float = option(2.0, "How many alarms to aim at.", "RATE")
    confidence: float = option(0.999, "Confidence of the other two limits.", "P")
    min_size: str | None = option(
        None,
        "Ignore changes below a share of the usual total (2%), or a rate in each measure "
        "(200M,50kpps,2kfps).",
        "SIZE",
    )
    exclude: list[str] | None = option(
        None,
        "A window neither scored nor learned from, such as 2026-03-14T02:00/2h. Repeatable.",
        "START/END",
    )
