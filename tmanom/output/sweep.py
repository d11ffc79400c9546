"""The tables of a sweep."""

from collections.abc import Callable, Sequence

from tmanom.output.sheets import Panel, Sheet, figure
from tmanom.study.flags import Row
from tmanom.study.sweep.advice import series_name
from tmanom.study.sweep.job import Sweep

COLUMNS = {
    "flagged_bins": ("Bins", "d"),
    "alarms": ("Alarms", "d"),
    "events": ("Events", "d"),
    "overlap": ("Overlap", ".2f"),
    "recall": ("Recall", ".0%"),
    "angle_degrees": ("Degrees", ".1f"),
    "absorbed": ("Absorbed", ".0%"),
}
_CURVE_SHOWN = 10


def measures(sweep: Sweep) -> list[str]:
    if sweep.injected_incidents is None:
        return ["flagged_bins", "alarms", "overlap"]
    return ["flagged_bins", "events", "overlap", "recall"]


def by_series(rows: Sequence[Row]) -> dict[str, list[Row]]:
    names = dict.fromkeys(map(series_name, rows))
    return {name: [row for row in rows if series_name(row) == name] for name in names}


def sweep_sheets(sweep: Sweep) -> dict[str, Sheet]:
    """By the keys of the JSON form; a table with no rows is left out."""
    keys, full = measures(sweep), sweep.injected_incidents is not None
    usual = ", ".join(f"{row['components']} for {series_name(row)}" for row in sweep.summary)
    note = (
        f"Flagged bins, of {sweep.scored_bins:,}, and their overlap (Jaccard) with those at the "
        f"usual count, at which the other tables run: {usual}. "
    ) + (
        f"Recall is of {sweep.injected_incidents} injected incidents."
        if full
        else "Add --full for events, recall, aggregation levels and contamination."
    )
    flow = sweep.contamination[0]["flow"] if sweep.contamination else ""
    turned = ["angle_degrees", "absorbed"]
    sheets = {
        "rows": Sheet(
            "Components", note, "Count",
            *_panels(sweep.rows, lambda row: str(row["components"]), keys),
        ),
        "limits": Sheet(
            "Limit", "The same fit under other limits.", "Limit",
            *_panels(sweep.limits, _limit_name, keys),
        ),
        "aggregation": Sheet(
            "Aggregation", "The same traffic and incidents, summed or in longer bins.", "Level",
            *_panels(sweep.aggregation, lambda row: row["level"], keys),
        ),
        "contamination": Sheet(
            "Contamination",
            f"How far an hour's burst on {flow} in the history turns the normal subspace, and how "
            "much of that series the subspace then takes for normal.",
            "Burst, of the total",
            *_panels(sweep.contamination, lambda row: f"{row['size_share']:.0%}", turned),
        ),
        "curves": _curves(sweep.curves),
    }  # fmt: skip
    return {key: sheet for key, sheet in sheets.items() if sheet.labels}


def _panels(
    rows: Sequence[Row], label: Callable[[Row], str], keys: list[str]
) -> tuple[list[str], list[Panel]]:
    labels, panels = list(dict.fromkeys(map(label, rows))), []
    for name, own in by_series(rows).items():
        named = {label(row): row for row in own}
        cells = [
            [figure(named.get(text, {}).get(key), COLUMNS[key][1]) for key in keys]
            for text in labels
        ]
        panels.append(Panel(name, [COLUMNS[key][0] for key in keys], cells))
    return labels, panels


def _limit_name(row: Row) -> str:
    if row["confidence"] is None:
        return f"{row['limit']} {row['target_per_day']:g} a day"
    return f"{row['limit']} {row['confidence']:g}"


def _curves(rows: Sequence[Row]) -> Sheet:
    series = by_series(rows)
    places = range(min(_CURVE_SHOWN, max(map(len, series.values()), default=0)))

    def cell(row: Row) -> str:
        if row["correlation"] is None:
            return f"{row['variance_share']:.0%}"
        return f"{row['correlation']:.2f}" + ("*" if row["correlation"] > row["chance"] else "")

    cells = [[cell(own[k]) if k < len(own) else "-" for k in places] for own in series.values()]
    return Sheet(
        "Scree and canonical correlations",
        "Each axis's share of the variance for pca; else the views' correlation (* above chance).",
        "Component",
        list(series),
        [Panel("", [str(place + 1) for place in places], cells)],
    )
