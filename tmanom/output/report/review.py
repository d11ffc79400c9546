"""A review as a page. The report and the monitor's index both extend it."""

from collections.abc import Callable
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.events.event import Event
from tmanom.monitor.status import Standing
from tmanom.output.report.chart import Line, Timeline
from tmanom.output.report.page import write_page
from tmanom.output.review import describe_growth, growth_tables, headline
from tmanom.study.review import Review
from tmanom.traffic.quantities import format_rate


def timeline(review: Review, zone: ZoneInfo) -> Timeline:
    return Timeline(pd.DatetimeIndex(review.bins.index), review.step, zone, review.ranked)


def write_review_page(
    path: Path,
    template: str,
    review: Review,
    zone: ZoneInfo,
    *,
    link: Callable[[Event], str | None],
    health: Standing | None = None,
    muted: int = 0,
    **values: object,
) -> None:
    """`link` gives the address of an event's picture, if it has one."""
    bins, overview = review.drawn, None
    if bins["observed"].count():
        lines = [Line(name, name, bins[name].to_numpy()) for name in ("observed", "expected")]
        band = bins[["lower", "upper"]].to_numpy().T
        overview = timeline(review, zone).rates(lines, format_rate, band)
    write_page(
        path,
        template,
        review=review,
        headline=headline(review),
        health=health,
        overview=overview,
        is_cut=(bins["observed"] < review.bins["observed"]).any(),
        growth=review.growth and growth_tables(review.growth),
        compared=review.growth and describe_growth(review.growth),
        link=link,
        muted=muted,
        zone=zone.key,
        clock=lambda time: f"{time.tz_convert(zone):%Y-%m-%d %H:%M}",
        **values,
    )
