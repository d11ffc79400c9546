"""Any place at any time, whether or not it had an event."""

import re
from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.events.event import Event
from tmanom.events.location import NETWORK, Location
from tmanom.events.rules.places import Pattern
from tmanom.option_values import suggestion
from tmanom.study.explanation.job import Explanation
from tmanom.study.explanation.series import Place, Surroundings, describe_place, span_around
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import DAY, format_rate, parse_time, parse_window

_AROUND = pd.Timedelta(minutes=30)  # of a single time: people round when they complain


def parse_span(
    text: str | None, zone: ZoneInfo, end: pd.Timestamp
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """What --at asks for; by default, the day before `end`."""
    if text is None:
        return end - DAY, end
    if "/" in text:
        return parse_window(text, zone, "--at", pd.Timestamp.now("UTC"))
    time = parse_time(text, zone, "--at")
    if re.fullmatch(r"(?i)\d{4}-\d\d-\d\d|yesterday|today", text.strip()):
        return time, time + DAY
    return time - _AROUND, time + _AROUND


def explain_place(
    text: str,
    span: tuple[pd.Timestamp, pd.Timestamp],
    events: Sequence[Event],
    traffic: TrafficMatrix,
    *,
    scores: pd.Series | None,
    zone: ZoneInfo,
) -> Explanation:
    asked = traffic.between(span[0] - traffic.step + pd.Timedelta(seconds=1), span[1])
    if not asked.present.any():
        raise InputError(
            f"there is no traffic at that time. It runs from {traffic.start.isoformat()} to "
            f"{traffic.end.isoformat()}."
        )
    start, end, places = asked.start, asked.end, _places(text.strip(), traffic)
    subject = Event(
        id="",
        start=start,
        end=end,
        kind="",
        location=NETWORK,
        where=text,
        peak_time=start,
        muted=True,
    )
    flows = {flow for place in places for flow in place.flows}
    here = [event for event in events if _touches(event, flows)]
    around = Surroundings.of(subject, traffic, zone)
    tables = {
        place.name: table
        for place in places
        if (table := around.table(place, "bits", here)) is not None
    }
    sentences = [_sentence(name, table.loc[asked.times]) for name, table in tables.items()]
    times = traffic.between(*span_around(subject, traffic.step)).times
    return Explanation(
        event=replace(subject, summary=" ".join(sentences) or "Nothing was measured there."),
        step=traffic.step,
        places=tables,
        bits=tables,
        scores=pd.Series(scores, times, float),
        earlier=[event for event in here if event.end <= start],
        meanwhile=[event for event in events if event.start < end and event.end > start],
    )


def _places(text: str, traffic: TrafficMatrix) -> list[Place]:
    """A node is drawn both ways. What a glob matches is summed."""
    columns, wanted = traffic.flows, text.casefold()
    if named := [
        flow for flow in columns if wanted in (in_words(flow).casefold(), str(flow).casefold())
    ]:
        lead = {"flows": "", "links": "on ", "series": "of "}[traffic.network]
        return [Place(lead + in_words(named[0]), named, (), None)]
    if wanted in ("all", "all nodes", "*"):
        return [Place(describe_place(NETWORK), columns, (), None)]
    word, _, name = text.partition(" ")
    ways = {f"from {text}": (text, "*"), f"to {text}": ("*", text)}
    if traffic.network == "series":
        ways = {f"of {text}": (text, "*")}
    elif "->" in text:
        ends = Pattern.parse(text, "--place").ends
        ways = {text: (ends[0], ends[1])}
    elif word.lower() in ("from", "to") and name:
        ways = {text: (name, "*") if word.lower() == "from" else ("*", name)}
    places = [
        Place(title, held, (), None)
        for title, ends in ways.items()
        if (held := [flow for flow in columns if Pattern(ends).holds(*flow)])
    ]
    if not places:
        names = [*traffic.nodes, *map(in_words, columns)]
        hint = suggestion(text, names, "`tmanom inspect` shows the names.")
        raise UsageError(f"--place: nothing is named {text!r}. {hint}")
    return places


def _touches(event: Event, flows: set[Flow]) -> bool:
    """Not by one flow: every node has one in the event of any other."""
    place: Location = event.location
    listed = [culprit.flow for culprit in event.flows[:1]] + [load.link for load in event.links]
    return 2 * sum(map(place.holds, flows)) > len(flows) or not flows.isdisjoint(listed)


def _sentence(name: str, table: pd.DataFrame) -> str:
    table = table.dropna(subset="observed")
    if table.empty:
        return f"Traffic {name} was not measured."
    text = f"Traffic {name} averaged {format_rate(table['observed'].mean())}"
    if not table["lower"].count():
        return f"{text}; too little came before to say what is usual."
    text += f", expected {format_rate(table['expected'].mean())}"
    outside = {
        "below": (table["observed"] < table["lower"]).sum(),
        "above": (table["observed"] > table["upper"]).sum(),
    }
    counts = [f"{side} its band in {count}" for side, count in outside.items() if count]
    if not counts:
        return f"{text}, and stayed within its band."
    return f"{text}, and was {' and '.join(counts)} of {len(table)} bins."
