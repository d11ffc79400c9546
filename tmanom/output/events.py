"""Events as a table for people, and as CSV rows and score files for programs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
from rich.console import Group, RenderableType
from rich.text import Text

from tmanom.events.contributor import Contributor, any_filter
from tmanom.events.detection import Detection
from tmanom.events.event import MAX_CULPRITS, Event
from tmanom.events.location import Location
from tmanom.files import atomic_path
from tmanom.output.records import csv_text
from tmanom.output.screen import Indented
from tmanom.output.terminal import console, printable
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_duration, format_rate

CSV_COLUMNS = (
    "id", "start", "end", "kind", "label", "confidence", "where", "peak_time", "peak_score",
    "size_bps", "observed_bps", "expected_bps", "ongoing", "lasting", "flows", "summary",
)  # fmt: skip
_LATER_COLUMNS = (
    "severity", "direction", "outcome", "rule", "muted", "scope", "origin", "destination",
    "trigger_level", "trigger_span", "measure", "size", "observed", "expected", "packet_bytes",
    "expected_packet_bytes", "basis", "links", "utilisation", "alternatives", "confirmed",
    "resumed", "critical_start", "critical_end", "repeats", "flaps", "mark", "note", "url",
    "cause", "filter",
)  # fmt: skip
SEVERITY_STYLES = {"critical": "bold red", "warning": "yellow", "muted": "dim"}
_NARROW, _START_WIDTH = 80, 16  # columns
_TABLE_FLOWS = 2  # fit on one line of a narrow terminal
_NAMED_REPEATS = 5


def events_csv(events: Sequence[Event]) -> str:
    return records_csv(event.record() for event in events)


def records_csv(records: Iterable[Mapping[str, Any]], *own_columns: str) -> str:
    """Events in their JSON form as rows. Programs count columns, so later ones go last."""
    return csv_text((*CSV_COLUMNS, *own_columns, *_LATER_COLUMNS), map(_flat, records))


def _flat(record: Mapping[str, Any]) -> dict[str, Any]:
    flows = (Flow(flow["origin"], flow["destination"]) for flow in record["flows"])
    links, place, trigger = record["links"], record["location"], record["trigger"] or {}
    mark = record["mark"] or {}
    return {
        **record,
        **{name: place.get(name) for name in ("scope", "origin", "destination")},
        **{f"trigger_{name}": trigger.get(name) for name in ("level", "span")},
        **{name: record[f"{name}_bps"] for name in ("size", "observed", "expected")},
        **(record["rates"] or {}),
        "mark": mark.get("verdict"),
        "note": mark.get("note"),
        "flows": ";".join(map(str, flows)),
        "filter": any_filter([Contributor(**own) for own in record["contributors"]]),
        "links": ";".join(str(Flow(link["source"], link["target"])) for link in links),
        "utilisation": max(filter(None, (link["utilisation"] for link in links)), default=None),
        "alternatives": ";".join(str(_alternative(place)) for place in record["alternatives"]),
    }


def _alternative(place: Mapping[str, Any]) -> Location:
    """Those are places of flows, or moves between such."""
    left, went = (tuple(map(_alternative, place[side])) for side in ("left", "went"))
    return Location(place["scope"], place["origin"], place["destination"], left, went)


def write_scores(scores: pd.DataFrame, path: Path) -> None:
    """CSV if the name says so, else Parquet."""
    table = scores.reset_index()
    with atomic_path(path) as partial:
        if path.suffix.lower() == ".csv":
            table.assign(timestamp=[time.isoformat() for time in scores.index]).to_csv(
                partial, index=False
            )
        else:
            table.to_parquet(partial, index=False)


def describe_fit(found: Detection) -> str:
    """Such as `cca with the week view and 4 to 6 components`."""
    fewest, most = min(found.components), max(found.components)
    count = f"{fewest} to {most}" if fewest < most else str(most)
    views = (
        f"the {' and '.join(found.views)} view{'s' * (len(found.views) > 1)} and "
        if found.views
        else ""
    )
    measures = f", on {list_measures(found.measures)}" * (len(found.measures) > 1)
    return f"{found.method} with {views}{count} component{'s' * (most != 1)}{measures}"


def list_measures(measures: Sequence[Measure]) -> str:
    """Such as `bits, packets and flows`."""
    return " and ".join(filter(None, [", ".join(measures[:-1]), measures[-1]]))


def describe_flags(found: Detection) -> str:
    flagged = found.scores["flag"]
    return f"{flagged.sum():,} of {len(flagged):,} bins flagged ({flagged.mean():.1%})"


def events_table(
    events: Sequence[Event], zone: ZoneInfo, repeats: Mapping[str, Sequence[Event]] | None = None
) -> Group:
    """For each event a line of columns, and under it what happened, across the whole width."""
    heading = [f"Start ({zone.key})", "For", "Severity", "Kind", "Id"]
    if len(heading[0]) > _START_WIDTH and events:
        names = dict.fromkeys(f"{event.start.tz_convert(zone):%Z}" for event in events)
        heading[0] = f"Start {'/'.join(names)}"
    rows = [
        [
            f"{event.start.tz_convert(zone):%Y-%m-%d %H:%M}",
            length(event),
            standing(event),
            event.kind,
            event.id,
        ]
        for event in events
    ]
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    # The id of a flood is longer, and may leave no room for a column of ids.
    if is_crowded := sum(widths) + len(widths) - 1 > max(_NARROW, console().width):
        heading, *rows = (row[:-1] for row in (heading, *rows))
        widths.pop()
    gap = " " * (2 if sum(widths) + 2 * (len(widths) - 1) <= _NARROW else 1)

    def line(cells: Sequence[str], *styles: str) -> Text:
        padded = [*map(str.ljust, cells[:-1], widths), cells[-1]]
        return Text(gap).join(map(Text, map(printable, padded), styles))

    parts: list[RenderableType] = [Text(""), line(heading, *["bold underline"] * len(heading))]
    for event, cells in zip(events, rows, strict=True):
        parts.append(line(cells, "bold", "", SEVERITY_STYLES[standing(event)], "", "dim"))
        parts.append(Indented("  ", _story(event, with_id=is_crowded)))
        if repeats and repeats[event.id]:
            parts.append(Indented("  ", Text(_more_like_it(repeats[event.id]), "dim")))
    return Group(*parts)


def _more_like_it(repeats: Sequence[Event]) -> str:
    ids = sorted(event.id for event in repeats)
    latest = ", the latest" * (len(ids) > _NAMED_REPEATS)
    return f"And {len(ids)} more like it{latest}: {', '.join(ids[-_NAMED_REPEATS:])}"


def length(event: Event) -> str:
    return format_duration(event.end - event.start) + "+" * event.ongoing


def standing(event: Event) -> str:
    """Its severity, unless it is muted."""
    return "muted" if event.muted else event.severity


def remarks(event: Event) -> list[str]:
    """Its score, label, rule and mark, as far as it has them."""
    sureness = f" {event.confidence:.0%}" if event.confidence else ""
    score = [f"score {format_score(event.peak_score)}"] if event.peak_score else []
    label = [f"label {event.label}{sureness}"] if event.label is not None else []
    return [*score, *label, *event.answers]


def _story(event: Event, *, with_id: bool) -> Text:
    story = Text(printable(event.summary), overflow="fold")
    notes = [f"id {event.id}"] * with_id + remarks(event)
    scope = event.location.scope
    is_told = event.kind == "shift" or (scope in ("flow", "link") and event.kind != "link-failure")
    if len(event.flows) > 1 and not is_told:
        notes.append(largest_flows(event, _TABLE_FLOWS))
    if notes:
        story.append(("\n" if len(notes) > 1 else " ") + printable(f"({'; '.join(notes)})"), "dim")
    return story


def largest_flows(event: Event, count: int = 3) -> str:
    """Such as `A->B +1.2 Gb/s, C->B +310 Mb/s and 4 more`. Names alone if that is not known."""
    is_unknown = event.rates or (
        event.basis == "links" and any(culprit.observed_bps is None for culprit in event.flows)
    )
    changes = (
        (culprit.flow, (culprit.observed_bps or 0) - (culprit.expected_bps or 0))
        for culprit in event.flows[:count]
    )
    is_one = event.location.scope == "flow"  # the rest are its rivals
    text = (" or " if is_one else ", ").join(
        in_words(flow)
        if is_unknown
        else f"{in_words(flow)} {'+' * (change > 0)}{format_rate(change)}"
        for flow, change in changes
    )
    more = len(event.flows) - count
    cut_short = len(event.flows) == MAX_CULPRITS
    return text + f" and {'at least ' * cut_short}{more} more" * (more > 0)


def format_score(score: float) -> str:
    if score >= 1e6:
        return ">999999"
    return f"{score:.{1 if score < 1000 else 0}f}" if score else ""
