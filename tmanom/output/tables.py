"""An event's contributors, flows and links, as tables for terminals and pages."""

from typing import NamedTuple

import numpy as np

from tmanom.causes.wording import likely
from tmanom.events.event import MAX_CULPRITS, Event
from tmanom.study.explanation.links import change_of, link_states, routed_changes
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_rate
from tmanom.traffic.routing import Routing

Cells = list[list[str]]  # the first row is the heading


class Table(NamedTuple):
    title: str
    rows: Cells
    note: str = ""
    to_copy: str = ""  # stands under the note


def known_rate(rate: float | None, measure: Measure = "bits") -> str:
    return "-" if rate is None or np.isnan(rate) else format_rate(rate, measure)


def signed_rate(change: float, measure: Measure = "bits") -> str:
    return "+" * (change > 0) + known_rate(change, measure)


def contributor_tables(event: Event) -> list[Table]:
    tables = []
    for contributor in event.contributors:
        rates = [
            format_rate(rate, event.measure) for rate in (contributor.before, contributor.during)
        ]
        counts = (contributor.sources, contributor.destinations)
        rows = [
            ["Share", "Before", "During", "Sources", "Destinations"],
            [
                f"{contributor.share:.0%}",
                *rates,
                *(f"{count:,}" if count else "-" for count in counts),
            ],
        ]
        usual = "nothing"
        if contributor.usual_bps:
            share = (
                "under 0.1%"
                if contributor.usual_share < 0.001
                else f"{contributor.usual_share:.1%}"
            )
            usual = f"{format_rate(contributor.usual_bps)}, {share} of the network's traffic"
        title = f"Contributor: {contributor.description}"
        if contributor.pattern:
            title += f", {likely(contributor.pattern)}"
        note = f"Before the event, this nfdump filter matched {usual}:"
        tables.append(Table(title, rows, note, contributor.filter))
    return tables


def link_table(event: Event, routing: Routing | None, most: int) -> Table | None:
    """The measured loads of its links, or else the changes of its flows on their routes."""
    if not event.links:
        if not (changes := routed_changes(event, routing) if routing else {}):
            return None
        rows = [
            [in_words(link), signed_rate(rate, event.measure)] for link, rate in changes.items()
        ]
        return Table("Links that its flows cross", _cut(["Link", "Recorded change"], rows, most))
    states, has_capacity = link_states(event), any(load.capacity_bps for load in event.links)
    rows = [
        [
            in_words(load.link) + " (down)" * (states[load.link] == "down"),
            known_rate(load.observed_bps),
            known_rate(load.expected_bps),
            signed_rate(change_of(load)),
            *["-" if load.utilisation is None else f"{load.utilisation:.0%}"] * has_capacity,
        ]
        for load in event.links
    ]
    heading = ["Link", "Observed", "Expected", "Change", *["Utilisation"] * has_capacity]
    is_measured = any(load.observed_bps is not None for load in event.links)
    title = "Its links at the peak" if is_measured else "Its links"
    return Table(title, _cut(heading, rows, most), _link_note(event))


def _link_note(event: Event) -> str:
    if event.kind == "unrecorded-traffic":
        return "Expected is the load that the flow records account for."
    if event.confirmed is None:
        return ""
    return f"These links carry its flows, and {'do not ' * (not event.confirmed)}show the change."


def inferred_flows(event: Event, most: int) -> Table | None:
    """Of an event that was found on links. Without routes it knows of no flows."""
    if event.basis == "routes" and event.flows:
        rows = [
            [
                str(culprit.flow),
                signed_rate((culprit.observed_bps or 0) - (culprit.expected_bps or 0)),
            ]
            for culprit in event.flows
        ]
        note = "This traffic is not measured by flow: each size is estimated from the link loads."
        if event.alternatives:
            note += " The loads fit other places about as well, so these flows may be alternatives."
        heading = ["Flow", "Estimated change"]
        return Table("Flows that best explain the loads", _cut(heading, rows, most), note)
    if event.kind == "link-failure" and {culprit.observed_bps for culprit in event.flows} == {None}:
        rows = [[str(culprit.flow), known_rate(culprit.expected_bps)] for culprit in event.flows]
        note = "These rates are rough estimates from the link loads."
        return Table(
            "Flows that usually pass there", _cut(["Flow", "Usual rate"], rows, most), note
        )
    return None


def _cut(heading: list[str], rows: Cells, most: int) -> Cells:
    if len(rows) <= most + 1:
        return [heading, *rows]
    rest = f"and {'at least ' * (len(rows) == MAX_CULPRITS)}{len(rows) - most} more"
    return [heading, *rows[:most], [rest, *[""] * (len(heading) - 1)]]
