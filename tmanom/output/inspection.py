"""The summary of what was read, for people and for programs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from zoneinfo import ZoneInfo

import pandas as pd
from rich.table import Table

from tmanom.ingest.context import Reject, Report
from tmanom.ingest.summary import Summary
from tmanom.output.terminal import printable
from tmanom.traffic.interfaces import Interface, in_words
from tmanom.traffic.matrix import NO_NODE
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_duration, format_rate
from tmanom.traffic.routing import OUTSIDE, Routing

_SHOWN = 5
_SHOWN_NODES = 30


def inspection_record(
    summary: Summary, report: Report, routing: Routing | None
) -> dict[str, object]:
    matrix = summary.matrix
    return {
        "start": matrix.start.isoformat(),
        "end": matrix.end.isoformat(),
        "step_seconds": round(matrix.step.total_seconds()),
        "bins": len(matrix),
        "measured_bins": int(matrix.present.sum()),
        "nodes": [node for node in matrix.nodes if node != NO_NODE],
        "flows": len(matrix.flows),
        "unit": "bit/s",
        "median_total_bps": round(summary.median_total, 3),
        "peak_total_bps": round(summary.peak_total, 3),
        "peak_time": summary.peak_time.isoformat(),
        "gaps": [{"start": a.isoformat(), "end": b.isoformat()} for a, b in summary.gaps],
        "missing_cells": summary.missing_cells,
        "dead_flows": [flow._asdict() for flow in summary.dead_flows],
        "largest_flows": [
            {**flow._asdict(), "mean_bps": round(mean, 3)} for flow, mean in summary.largest_flows
        ],
        "measures": ["bits", *summary.measures],
        "counts": {name: _count_record(own) for name, own in summary.measures.items()},
        "has_estimates": matrix.estimates is not None,
        "links": len(routing.links) if routing else None,
        "of_links": matrix.network == "links",
        "of_series": matrix.network == "series",
        "notes": report.notes,
        "left_out": [
            {"source": source, "reason": message, "count": pieces}
            for source, message, pieces in _left_out(report)
        ],
    }


def _left_out(report: Report) -> list[Reject]:
    return [*report.rejects, *dict.fromkeys(report.skipped)]


def _left_out_lines(report: Report) -> list[str]:
    """A line for each reason, since thousands of files may be alike."""
    alike: dict[str, list[Reject]] = defaultdict(list)
    for reject in _left_out(report):
        alike[re.sub(r"\S*\d\S*", "", reject.message.removeprefix(reject.source))].append(reject)
    lines = []
    for first, *others in alike.values():
        pieces = sum(reject.pieces for reject in (first, *others))
        lines.append(f"{first.message} ({pieces:,} in all)" if pieces > 1 else first.message)
    return lines


def _count_record(summary: Summary) -> dict[str, object]:
    start, end = _measured_span(summary)
    return {
        "start": start.isoformat(),
        "end": end.isoformat(),
        "measured_bins": int(summary.matrix.present.sum()),
        "missing_cells": summary.missing_cells,
        "median_total": round(summary.median_total, 3),
        "peak_total": round(summary.peak_total, 3),
        "peak_time": summary.peak_time.isoformat(),
    }


def _measured_span(summary: Summary) -> tuple[pd.Timestamp, pd.Timestamp]:
    times = summary.matrix.times[summary.matrix.present]
    return times[0], times[-1] + summary.matrix.step


def inspection_table(
    summary: Summary, report: Report, routing: Routing | None, zone: ZoneInfo
) -> Table:
    matrix = summary.matrix

    def clock(time: pd.Timestamp) -> str:
        return f"{time.tz_convert(zone):%Y-%m-%d %H:%M}"

    def counts(measure: Measure, own: Summary) -> str:
        text = (
            f"median {format_rate(own.median_total, measure)}, "
            f"peak {format_rate(own.peak_total, measure)} at {clock(own.peak_time)}"
        )
        if (bins := own.matrix.present.sum()) < matrix.present.sum():
            text += f"; in {bins:,} bins from {' to '.join(map(clock, _measured_span(own)))}"
        return f"{text}; {own.missing_cells:,} cells missing" if own.missing_cells else text

    longest = sorted(summary.gaps, key=lambda gap: gap[0] - gap[1])
    gaps = [f"{format_duration(end - start)} from {clock(start)}" for start, end in longest]
    measured = int(matrix.present.sum())
    share = summary.missing_cells / (measured * len(matrix.flows))
    of_links = matrix.network == "links"
    noun = "interfaces" if of_links and any(map(Interface.of, matrix.flows)) else matrix.network
    name = in_words if of_links else str
    nodes = [node for node in matrix.nodes if not (of_links and _is_far_end(node))]
    routed = f", for {len(routing.flows):,} flows" if routing and of_links else ""
    count = f"{len(matrix.flows):,}"
    rows = {
        "Span": f"{clock(matrix.start)} to {clock(matrix.end)} {zone} "
        f"({format_duration(matrix.end - matrix.start)})",
        "Step": format_duration(matrix.step),
        "Bins": f"{len(matrix):,}, of which {measured:,} measured",
        "Nodes": "" if matrix.network == "series" else _counted(nodes, _SHOWN_NODES),
        noun.capitalize(): f"{count}, counting each direction" if of_links else count,
        "Unit": "Shown in bit/s. If the rates below look wrong, check --unit",
        "Measures": ", ".join(["bits", *summary.measures]),
        "Sum of loads"
        if of_links
        else "Total traffic": f"median {format_rate(summary.median_total)}, "
        f"peak {format_rate(summary.peak_total)} at {clock(summary.peak_time)}",
        **{f"Total {name}": counts(name, own) for name, own in summary.measures.items()},
        f"Largest {noun}": "\n".join(
            f"{name(flow)}  {format_rate(mean)}" for flow, mean in summary.largest_flows
        ),
        "Gaps": _counted(gaps, _SHOWN),
        "Missing cells": f"{summary.missing_cells:,} ({share:.2%})" if share else "none",
        f"Dead {noun}": _counted([name(flow) for flow in summary.dead_flows], _SHOWN),
        "Estimates": "" if matrix.estimates is None else "the source's own",
        "Routing": f"{len(routing.links):,} links{routed}" if routing else "",
        "Note": "\n".join(report.notes),
        "Left out": "\n".join(_left_out_lines(report)),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows.items():
        if text:
            table.add_row(label, printable(text))
    return table


def _is_far_end(node: str) -> bool:
    return node == OUTSIDE or Interface.of((node, node)) is not None


def _counted(items: Sequence[object], shown: int) -> str:
    listed = ", ".join(map(str, items[:shown])) + (", ..." if len(items) > shown else "")
    return f"{len(items):,}: {listed}" if items else "none"
