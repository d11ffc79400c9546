"""The tables of a comparison of methods."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

from tmanom.output.events import list_measures
from tmanom.output.sheets import Panel, Sheet, describe_span, figure
from tmanom.study.evaluation.job import Evaluation
from tmanom.study.evaluation.outcomes import RELIABLE
from tmanom.study.flags import Row, Rows
from tmanom.traffic.quantities import format_rate

_AT_DEFAULT = ["Recall", "Events/d", "Bins flagged", "Pages/week", "Paging recall"]
_PAGING = {"in_time": "In time", "once": "Once", "ended_truly": "Ended", "recall": "All"}


def evaluation_sheets(found: Evaluation, zone: ZoneInfo) -> dict[str, Sheet]:
    """By the keys of the JSON form, whose `rows` hold `default` too. Empty ones are left out."""
    methods = [row["method"] for row in found.rows]
    columns = ["Alarms/d", "Recall", "95% range", "Cover", "Delay", "Culprit", "Reliable size"]
    note = (
        f"{found.incidents} {'injected' if found.injected else 'known'} "
        f"incident{'s' * (found.incidents != 1)} {describe_span(found.start, found.end, zone)}. "
        f"Each method may raise {found.alarm_budget_per_day:g} alarms a day on the "
        f"{'untouched' if found.injected else 'other'} traffic. Cover is the share of incident "
        "bins flagged. Delay is the mean of those caught. Culprit is the share of those flagged "
        "whose flow is named first. "
        f"From its reliable size up, a method catches {RELIABLE:.0%}."
    )
    if found.suite == "links":
        note += " Detectors see the loads of the links alone."
    if found.left_out_days:
        note += f" {24 * found.left_out_days:.1f} hours near gaps or large changes are not judged."
    own = [row for row in found.rows if row["default_recall"] is not None]
    sizes = f"Sizes are shares of the usual total, {format_rate(found.usual_total_bps)}."
    if found.measures[1:]:
        note += f" The traffic has {list_measures(found.measures)}; pca reads bits alone."
        sizes += " That of a packet flood or a scan is a share of the usual packets or flows."
    sheets = {
        "rows": Sheet(
            "Methods at an equal alarm budget",
            note, "Method", methods, [Panel("", columns, [_figures(row) for row in found.rows])],
        ),
        "default": Sheet(
            "Methods at their own limits",
            "As detect would flag. Events, pages and flagged bins are of the traffic as given. "
            "A page is an event that was ever critical.",
            "Method", [row["method"] for row in own],
            [Panel("", _AT_DEFAULT, [_at_default(row) for row in own])],
        ),
        "paging": _paging(found.paging),
        "kinds": Sheet(
            "Recall by kind", "The number of incidents is in brackets.", "Kind",
            *_recalls(found.kinds, methods, lambda row: row["kind"]),
        ),
        "sizes": Sheet(
            "Recall by size", sizes, "Size",
            *_recalls(found.sizes, methods, size_name),
        ),
    }  # fmt: skip
    return {key: sheet for key, sheet in sheets.items() if sheet.labels}


def size_name(row: Row) -> str:
    low, high = row["from_share"], row["to_share"]
    if high is None:
        return f"{low:.0%} and over"
    return f"{low:.0%} to {high:.0%}" if low else f"under {high:.0%}"


def _figures(row: Row) -> list[str]:
    delay, smallest = row["mean_delay_minutes"], row["smallest_reliable_bps"]
    return [
        figure(row["alarms_per_day"], ".1f"),
        figure(row["recall"], ".0%"),
        f"{100 * row['recall_low']:.0f}-{row['recall_high']:.0%}",
        figure(row["cover"], ".0%"),
        figure(delay, ".0f") + " min" * (delay is not None),
        figure(row["culprit_accuracy"], ".0%"),
        format_rate(smallest) if smallest else "-",
    ]


def _at_default(row: Row) -> list[str]:
    return [
        figure(row["default_recall"], ".0%"),
        figure(row["events_per_day"], ".1f"),
        figure(row["default_flagged_share"], ".1%"),
        figure(row["pages_per_week"], ".1f"),
        figure(row["paging_recall"], ".0%"),
    ]


def _paging(rows: Rows) -> Sheet:
    panels: dict[str, Panel] = {}
    for row in rows:
        panel = panels.setdefault(row["method"], Panel(row["method"], [*_PAGING.values()], []))
        panel.rows.append([f"{row[key]:.0%}" for key in _PAGING])
    return Sheet(
        title="Paging recall by kind",
        note="Injected incidents that page within half an hour, page once, and close as recovered "
        "within an hour of their end. Paging recall is the share that do all three.",
        corner="Kind",
        labels=list(dict.fromkeys(f"{row['kind']} ({row['incidents']})" for row in rows)),
        panels=list(panels.values()),
    )


def _recalls(
    rows: Rows, methods: list[str], name: Callable[[Row], str]
) -> tuple[list[str], list[Panel]]:
    groups: dict[str, list[str]] = {}
    for row in rows:  # these come method by method, in the order of `methods`
        groups.setdefault(f"{name(row)} ({row['incidents']})", []).append(f"{row['recall']:.0%}")
    return list(groups), [Panel("", methods, list(groups.values()))]
