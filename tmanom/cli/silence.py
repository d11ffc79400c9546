"""`tmanom silence`."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

import typer

from tmanom.cli.shared import State, TableOrJson
from tmanom.errors import InputError, UsageError
from tmanom.options import option

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from tmanom.answers.silence import Silence
    from tmanom.monitor.recall import Recall

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class NewSilence:
    """A new silence."""

    window: str | None = option(
        None, "When: START/LENGTH, START/END, or a length from now, such as 4h.", "WINDOW"
    )
    nodes: list[str] | None = option(None, "Nodes, with all their traffic. Repeatable.", "GLOB")
    flows: list[str] | None = option(None, "Flows, such as 'dc*->NAS'. Repeatable.", "GLOB")
    series: list[str] | None = option(None, "Series. Repeatable.", "GLOB")
    links: list[str] | None = option(None, "Links, such as 'AMS->LON'. Repeatable.", "GLOB")
    groups: list[str] | None = option(None, "Groups of the monitor's --rules. Repeatable.", "NAME")
    event: str | None = option(None, "The place of this event.", "ID")
    kinds: list[str] | None = option(None, "Only events of these kinds. Repeatable.", "KIND")
    direction: list[str] | None = option(None, "Only changes that go up, down or moved.", "NAME")
    comment: str | None = option(None, "Why. Events under the silence show it.", "TEXT")


End = Annotated[str | None, typer.Option("--end", metavar="ID", help="End this silence now.")]
Zone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of the times. Default: the monitor's."),
]
Now = Annotated[
    str | None, typer.Option("--now", metavar="TIME", help="Replace the clock, to replay.")
]


def command(
    *,
    state: State,
    new: NewSilence,
    end: End = None,
    timezone: Zone = None,
    now: Now = None,
    output_format: TableOrJson = "table",
) -> None:
    """Mute a place for a time, while the rest is still watched. With no window, list the silences.

    \b
    tmanom silence --state /var/lib/tmanom --nodes AMS --window 22:00/4h
    tmanom silence --state /var/lib/tmanom --event 20260314T0230 --window 2d
    tmanom silence --state /var/lib/tmanom --end 5c1f
    tmanom silence --state /var/lib/tmanom
    """
    from msgspec import structs

    from tmanom.answers.silence import Silence
    from tmanom.answers.store import Answers
    from tmanom.monitor.recall import recalling
    from tmanom.output.answers import print_silences
    from tmanom.traffic.quantities import parse_time, parse_zone

    if end is not None and new != NewSilence():
        raise UsageError("--end stands alone. Add the new silence with a command of its own.")
    store = Answers(state, Silence)
    with recalling(state) as recall:
        zone = parse_zone(timezone) if timezone else recall.settings.zone
        clock = recall.state.now = parse_time(now or "now", zone, "--now")
        scored = min(recall.state.checkpoint.position or clock, clock)
        added = _new_silence(new, recall, zone) if new != NewSilence() else None
    # A silence is judged by the bins' times, so it holds until those have been scored.
    silences = [silence for silence in store.load() if silence.end > max(scored, silence.start)]
    if added is not None:
        store.write(added)
        silences = [added]
    elif end is not None:
        wanted = end.strip().lower().removeprefix("#")
        silences = [silence for silence in silences if wanted and silence.id.startswith(wanted)]
        if len(silences) != 1:
            raise InputError(
                f"--end {end} fits {len(silences)} silences. `tmanom silence` lists them."
            )
        [ended] = silences
        time = clock if clock < ended.end else scored
        silences = [structs.replace(ended, end=max(time.to_pydatetime(), ended.start))]
        store.write(silences[0])
    print_silences(silences, zone, output_format)


def _new_silence(new: NewSilence, recall: "Recall", zone: "ZoneInfo") -> "Silence":
    from secrets import token_hex

    from tmanom.answers.silence import Silence, places_at
    from tmanom.answers.store import VERSION, author
    from tmanom.events.rules.file import parse_matchers
    from tmanom.events.rules.places import Places
    from tmanom.events.rules.rule import Rules
    from tmanom.traffic.quantities import parse_window

    if new.window is None:
        raise UsageError("a silence needs its --window, such as 4h or 2026-03-14T22:00/4h.")
    window = new.window if any(sign in new.window for sign in ("/", "..")) else f"now/{new.window}"
    start, end = parse_window(window, zone, "--window", recall.state.now)
    names = "nodes", "flows", "series", "links", "kinds", "direction"
    given = {name: texts for name in names if (texts := getattr(new, name))}
    if not (given or new.groups or new.event):
        raise UsageError(
            "a silence needs a place or a kind, such as --nodes AMS. To mute the whole network, "
            "write --nodes '*'."
        )
    rule = parse_matchers({name: _split(texts) for name, texts in given.items()}, "the silence")
    Rules((replace(rule, name=""),)).warn_of_unmatched(recall.state.layouts.flows, recall.network)
    if end <= min(recall.state.checkpoint.position or start, recall.state.now):
        log.warning("That window is over, so it mutes nothing more. Check its date.")
    places = [rule.places or Places()]
    if new.event is not None:
        places.append(places_at(recall.find(new.event).location))
    groups = [*_split(new.groups or []), *places[-1].groups]
    return Silence(
        version=VERSION,
        id=token_hex(4),
        start=start.to_pydatetime(),
        end=end.to_pydatetime(),
        places=tuple(pattern.ends for place in places for pattern in place.named),
        groups=tuple(name.strip().casefold() for name in groups),
        kinds=rule.kinds,
        directions=rule.directions,
        comment=new.comment or "",
        author=author(),
    )


def _split(texts: list[str]) -> list[str]:
    return [part for text in texts for part in text.split(",")]
