"""The detector's options, as users give them."""

from dataclasses import dataclass
from typing import Literal

from tmanom.options import option

Method = Literal["cca", "pca", "deep-cca"]
View = Literal["auto", "week", "day", "estimated", "synthetic", "aggregated"]
Limit = Literal["calibrated", "jackson-mudholkar", "box"]


@dataclass(frozen=True, kw_only=True)
class DetectOptions:
    """The detector."""

    method: Method = option(
        "cca", "How the normal subspace is learned: cca, pca or deep-cca.", "NAME"
    )
    views: View = option(
        "auto", "The second view: auto, week, day, estimated, synthetic or aggregated.", "NAME"
    )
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
    alarms_per_day: float = option(2.0, "What the calibrated limit aims at.", "RATE")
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
