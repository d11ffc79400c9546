"""The page of `tmanom explain`."""

# matplotlib.dates has no annotations.
# mypy: allow-untyped-calls

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, date2num, num2date

from tmanom.arrays import Floats
from tmanom.events.event import MAX_CULPRITS
from tmanom.output import explanation as words
from tmanom.output.plots import rate_range, tick_label
from tmanom.output.report.figures import AMBER, BLUE, GREEN, GREY, INK, RED, drawing, inline_svg
from tmanom.output.report.page import write_page
from tmanom.output.report.topology import Topology
from tmanom.study.band import COVERAGE
from tmanom.study.explanation.job import Explanation
from tmanom.traffic.quantities import format_rate

_MAX_EVENTS = 50


def write_explanation_page(path: Path, found: Explanation, zone: ZoneInfo) -> None:
    event, topology = found.event, Topology.of(found.links, found.routing)
    peak = f"{event.peak_time.tz_convert(zone):%Y-%m-%d %H:%M}"
    write_page(
        path,
        "explanation.html",
        found=found,
        event=event,
        zone=zone.key,
        clock=lambda time: f"{time.tz_convert(zone):%Y-%m-%d %H:%M}",
        span=words.describe_time(event, zone),
        trigger=words.describe_trigger(found, zone),
        places=[
            (
                chart.title,
                _rates(found, chart, number, zone),
                _beside(found, chart, zone),
                words.comparison(event, chart),
            )
            for number, chart in enumerate(words.charts(found), 1)
        ],
        tables=words.tables(found, MAX_CULPRITS, peak),
        drawing=topology and topology.drawn(found.restated or event),
        scores=_scores(found, zone) if found.scores.count() else None,
        most_events=_MAX_EVENTS,
    )


def _rates(found: Explanation, chart: words.Chart, number: int, zone: ZoneInfo) -> Markup:
    """Against what was expected, and under that against the earlier days."""
    table, measure = chart.table, chart.measure
    edges, (low, high) = _edges(found), rate_range(table)
    rates = {name: np.append(table[name], table[name].iloc[-1]) for name in table}
    earlier = [name for name in words.EARLIER if table[name].count()]
    with drawing(5.2 if earlier else 3.2) as figure:
        panels = figure.subplots(
            1 + bool(earlier), squeeze=False, height_ratios=[3, 2][: 1 + bool(earlier)]
        )[:, 0]
        for axes in panels:
            axes.step(
                edges, rates["observed"], where="post", color=BLUE, label="observed", zorder=3
            )
            axes.yaxis.set_major_formatter(
                lambda rate, _: format_rate(rate, measure) if rate >= 0 else ""
            )
            axes.set_ylim(low - 0.03 * (high - low), high + 0.05 * (high - low))
            _time_axis(axes, found, zone)
        top, bottom = panels[0], panels[-1]
        top.step(edges, rates["expected"], "--", where="post", color=INK, lw=1, label="expected")
        top.fill_between(
            edges, rates["lower"], rates["upper"],
            step="post", color=GREY, alpha=0.2, lw=0, label=f"band of {COVERAGE:.0%}",
        )  # fmt: skip
        for name, colour in zip(words.EARLIER, (AMBER, GREEN), strict=True):
            if name in earlier:
                label = f"the {words.EARLIER[name]}"
                bottom.step(edges, rates[name], where="post", color=colour, lw=1.1, label=label)
        for axes in panels:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.1)
        return inline_svg(figure, f"Observed and expected traffic of place {number}")


def _beside(found: Explanation, chart: words.Chart, zone: ZoneInfo) -> Markup | None:
    if not (others := chart.beside):
        return None
    with drawing(1.7 * len(others)) as figure:
        panels = figure.subplots(len(others), squeeze=False)[:, 0]
        for axes, (name, series) in zip(panels, others.items(), strict=True):
            axes.step(
                _edges(found), [*series, series.iloc[-1]], where="post", color=BLUE, label=name
            )
            axes.yaxis.set_major_formatter(
                lambda value, _, name=name: words.format_beside(name, value)
            )
            axes.set_ylim(bottom=0)
            _time_axis(axes, found, zone)
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.1)
        return inline_svg(figure, "Bits and the mean packet size at that place")


def _scores(found: Explanation, zone: ZoneInfo) -> Markup:
    scores = found.scores.clip(lower=0.01).to_numpy()
    with drawing(1.9) as figure:
        axes = figure.subplots()
        axes.step(
            _edges(found), np.append(scores, scores[-1]), where="post", color=BLUE, label="score"
        )
        axes.axhline(1, linestyle="--", color=INK, lw=1, label="limit")
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        _time_axis(axes, found, zone)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.1)
        return inline_svg(figure, "The score against its limit")


def _edges(found: Explanation) -> Floats:
    times = found.scores.index
    return np.asarray(date2num([*times, times[-1] + found.step]))


def _time_axis(axes: Axes, found: Explanation, zone: ZoneInfo) -> None:
    during = date2num([found.event.start, found.event.end])
    axes.axvspan(*during, color=RED, alpha=0.1, lw=0, label="the event")
    axes.set_xlim(*_edges(found)[[0, -1]])
    axes.xaxis.set_major_locator(AutoDateLocator(zone, maxticks=14))
    axes.xaxis.set_major_formatter(lambda day, _: tick_label(num2date(day, zone)))
