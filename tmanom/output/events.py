"""Events as a table with a timeline for people, and as CSV rows and score files for programs."""

from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from tmanom.events.detection import Detection
from tmanom.events.event import MOST_CULPRITS, Event
from tmanom.files import atomic_path
from tmanom.output.records import csv_text
from tmanom.output.terminal import console, printable
from tmanom.traffic.quantities import format_duration, format_rate

CSV_COLUMNS = (
    "id", "start", "end", "kind", "label", "confidence", "where", "peak_time", "peak_score",
    "size_bps", "observed_bps", "expected_bps", "ongoing", "lasting", "flows", "summary",
)  # fmt: skip
_BARS = " ▁▂▃▄▅▆▇█"
_NAMED_FLOWS = 3


def events_csv(events: Sequence[Event]) -> str:
    rows = (
        event.record() | {"flows": ";".join(str(each.flow) for each in event.flows)}
        for event in events
    )
    return csv_text(CSV_COLUMNS, rows)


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
    return f"{found.method} with {views}{count} component{'s' * (most != 1)}"


def print_detection(found: Detection, zone: ZoneInfo) -> None:
    screen = console()
    times = pd.DatetimeIndex(found.scores.index).tz_convert(zone)
    screen.print(_timeline(found.scores, screen.width, plain=screen.options.ascii_only))
    first, last = (f"{time:%Y-%m-%d %H:%M}" for time in (times[0], times[-1]))
    screen.print(first + last.rjust(screen.width - len(first)), style="dim")
    if found.events:
        screen.print(events_table(found.events, zone))
    count, flagged = len(found.events), found.scores["flag"]
    screen.print(
        f"{count or 'No'} event{'s' * (count != 1)}; "
        f"{flagged.sum():,} of {len(flagged):,} bins flagged ({flagged.mean():.1%})."
    )


def events_table(events: Sequence[Event], zone: ZoneInfo) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(f"Start ({zone.key})", min_width=16)
    table.add_column("For", justify="right", no_wrap=True)
    table.add_column("Kind", no_wrap=True)
    table.add_column("Score", justify="right", no_wrap=True)
    table.add_column("What happened", overflow="fold")
    for event in events:
        kind = event.kind
        if event.label is not None:
            kind += f"\n{event.label}" + (f" {event.confidence:.0%}" if event.confidence else "")
        story = Text(printable(event.summary))
        if len(event.flows) > 1 and event.kind != "shift":
            story.append("\n" + printable(largest_flows(event)), "dim")
        table.add_row(
            f"{event.start.tz_convert(zone):%Y-%m-%d %H:%M}",
            format_duration(event.end - event.start) + "+" * event.ongoing,
            printable(kind),
            Text(_score(event.peak_score), "bold red" if event.peak_score >= 3 else ""),
            story,
        )
    return table


def largest_flows(event: Event) -> str:
    """Such as `A->B +1.2 Gb/s, C->B +310 Mb/s and 4 more`."""
    changes = (
        (each.flow, (each.observed_bps or 0) - (each.expected_bps or 0))
        for each in event.flows[:_NAMED_FLOWS]
    )
    text = ", ".join(
        f"{flow} {'+' * (change > 0)}{format_rate(change)}" for flow, change in changes
    )
    more = len(event.flows) - _NAMED_FLOWS
    cut_short = len(event.flows) == MOST_CULPRITS
    return text + f" and {'at least ' * cut_short}{more} more" * (more > 0)


def _score(score: float) -> str:
    if score >= 1e6:
        return ">999999"
    return f"{score:.{1 if score < 1000 else 0}f}" if score else ""


def _timeline(scores: pd.DataFrame, width: int, *, plain: bool) -> Text:
    """A bar for the top score of each stretch of time: the upper half of the bars is flagged."""
    elapsed = np.asarray((scores.index - scores.index[0]) / pd.Timedelta(seconds=1))
    column = np.minimum(elapsed / max(elapsed[-1], 1) * width, width - 1).astype(int)
    top = scores[["score", "flag"]].groupby(column).max().reindex(range(width))
    top = top.ffill(limit=max(1, width // len(scores))) if len(scores) < width else top
    line, bars = Text(), " ..,,oO##" if plain else _BARS
    for score, flag in zip(top["score"], top["flag"], strict=True):
        if np.isnan(score):
            line.append(" ")
        elif flag:
            line.append(bars[min(8, 5 + int(np.log2(score)))], "red")
        else:
            line.append(bars[min(3, 1 + int(2.5 * score))], "dim")
    return line
