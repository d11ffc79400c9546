"""The page of `sweep-pcs`."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from zoneinfo import ZoneInfo

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from tmanom.output.report.figures import COLOURS, drawing, inline_svg
from tmanom.output.report.page import write_page
from tmanom.output.sheets import describe_columns, describe_span
from tmanom.output.sweep import by_series, measures, sweep_sheets
from tmanom.study.flags import Row
from tmanom.study.sweep.job import Sweep
from tmanom.traffic.matrix import TrafficMatrix

_TITLES = {
    "flagged_bins": "Flagged bins",
    "alarms": "Alarms",
    "events": "Events",
    "overlap": "Overlap with the usual count",
    "recall": "Recall",
    "angle_degrees": "Turn of the subspace, in degrees",
    "absorbed": "Share of the series taken for normal",
    "variance_share": "Share of the variance",
    "correlation": "Canonical correlation (dotted: chance)",
}
_TOPS = {"overlap": 1, "recall": 1, "absorbed": 1, "correlation": 1, "angle_degrees": 90}
_SHARES = ("recall", "absorbed", "variance_share")


def write_sweep_report(path: Path, sweep: Sweep, traffic: TrafficMatrix, zone: ZoneInfo) -> None:
    # The methods that learn from two views take the first colours, whatever their order.
    names = sorted(by_series(sweep.summary), key=lambda name: name == "pca")
    looks = ((colour, dashes) for dashes in cycle(("-", "--")) for colour in COLOURS)
    styles = dict(zip(names, looks, strict=False))
    bursts = [row for row in sweep.contamination if row["size_share"]]
    plots = {
        "rows": (sweep.rows, "components", "Components", measures(sweep)),
        "contamination": (
            bursts,
            "size_share",
            "Burst, of the total",
            ["angle_degrees", "absorbed"],
        ),
        "curves": (sweep.curves, "component", "Component", ["variance_share", "correlation"]),
    }
    write_page(
        path,
        "study.html",
        heading="Sensitivity of the detectors",
        subtitle=f"{describe_columns(traffic)}, {describe_span(traffic.start, traffic.end, zone)}.",
        verdict=sweep.recommendation,
        sheets=sweep_sheets(sweep),
        plots={key: _lines(*plot, styles) for key, plot in plots.items() if plot[0]},
        notes=["Incidents are injected: recall of real ones may differ."],
    )


def _lines(
    rows: Sequence[Row], x: str, label: str, keys: list[str], styles: dict[str, tuple[str, str]]
) -> Markup:
    """A small chart for each of `keys` that has figures, with a line for each method."""
    keys = [key for key in keys if any(row[key] is not None for row in rows)]
    with drawing(2.9) as figure:
        lines = {}
        for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
            for name, own in by_series([row for row in rows if row[key] is not None]).items():
                colour, dashes = styles[name]
                points = [row[x] for row in own], [row[key] for row in own]
                [lines[name]] = axes.plot(*points, dashes, color=colour, marker=".", clip_on=False)
                if key == "correlation":
                    axes.axhline(own[0]["chance"], color=colour, linestyle=":")
            axes.set(title=_TITLES[key], xlabel=label, ylim=(0, _TOPS.get(key)))
            if key in _SHARES:
                axes.yaxis.set_major_formatter("{x:.0%}")
            if x == "size_share":
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:.0%}")
                axes.xaxis.set_minor_formatter("")
            else:
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        figure.legend(lines.values(), lines, loc="outside upper left", ncols=6)
        return inline_svg(figure, f"{', '.join(_TITLES[key] for key in keys)}, by {label.lower()}")
