"""The page of `evaluate`."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from tmanom.detector.methods import METHODS
from tmanom.output.evaluation import evaluation_sheets, size_name
from tmanom.output.report.figures import COLOURS, INK, drawing, inline_svg
from tmanom.output.report.page import write_page
from tmanom.output.terminal import printable
from tmanom.study.evaluation.baselines import BASELINES
from tmanom.study.evaluation.job import Evaluation
from tmanom.study.flags import Row, Rows

_COLOURS = dict(zip((*METHODS, *BASELINES), cycle(COLOURS)))
_MAX_GROUPS, _LONGEST_NAME = 12, 18  # beyond these, only the table can show users' own kinds


def write_evaluation_report(path: Path, found: Evaluation, zone: ZoneInfo) -> None:
    plots = {"rows": _ranking(found.rows)}
    if 0 < len(found.kinds) <= _MAX_GROUPS * len(found.rows):
        plots["kinds"] = _bars(found.kinds, lambda row: row["kind"], "Recall by kind")
    if found.sizes:
        plots["sizes"] = _bars(found.sizes, size_name, "Recall by size")
    write_page(
        path,
        "study.html",
        heading="Detectors compared",
        subtitle="Each bin is scored from earlier data alone. "
        + "Incidents are injected: recall of real ones may differ." * found.injected,
        verdict=found.conclusion,
        sheets=evaluation_sheets(found, zone),
        plots=plots,
        notes=[f"{name}: {meaning}." for name, meaning in BASELINES.items()],
    )


def _ranking(rows: Rows) -> Markup:
    names = [row["method"] for row in rows]
    recall, low, high = np.array(
        [[row[key] for row in rows] for key in ("recall", "recall_low", "recall_high")]
    )
    with drawing(0.7 + 0.3 * len(rows)) as figure:
        axes = figure.subplots()
        axes.barh(names, recall, 0.65, color=[_COLOURS[name] for name in names])
        axes.hlines(names, low, high, color=INK, linewidth=1)
        axes.set(xlim=(0, 1), title="Incidents caught, with the 95% range")
        axes.invert_yaxis()
        axes.grid(visible=False, axis="y")
        axes.xaxis.set_major_formatter("{x:.0%}")
        return inline_svg(figure, "Recall of each method")


def _bars(rows: Rows, name: Callable[[Row], str], description: str) -> Markup:
    methods = list(dict.fromkeys(row["method"] for row in rows))
    groups = [printable(name(row))[:_LONGEST_NAME] for row in rows if row["method"] == methods[0]]
    places, width = np.arange(len(groups)), 0.8 / len(methods)
    with drawing(2.6) as figure:
        axes = figure.subplots()
        for turn, method in enumerate(methods):
            recalls = [row["recall"] for row in rows if row["method"] == method]
            middles = places - 0.4 + (turn + 0.5) * width
            axes.bar(middles, recalls, 0.9 * width, color=_COLOURS[method], label=method)
        axes.set_xticks(places, groups)
        axes.set_ylim(0, 1)
        axes.grid(visible=False, axis="x")
        axes.yaxis.set_major_formatter("{x:.0%}")
        figure.legend(loc="outside upper left", ncols=len(methods))
        return inline_svg(figure, description)
