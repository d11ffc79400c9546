"""A review in words and tables, which the page shares, and its terminal form."""

from zoneinfo import ZoneInfo

from rich.console import Console
from rich.text import Text

from tmanom.output.events import events_table
from tmanom.output.plots import ASCII, UNICODE, Plot
from tmanom.output.screen import print_cells, print_plot, print_title, say
from tmanom.output.tables import Cells, signed_rate
from tmanom.output.terminal import console
from tmanom.study.review import WEEK, Growth, Review
from tmanom.traffic.quantities import format_duration, format_rate


def headline(review: Review) -> str:
    waiting = review.to_act_on
    answered = sum(event.ongoing for event in review.events) - len(waiting)
    over = sum(
        event.severity == "critical" and not (event.ongoing or event.muted)
        for event in review.events
    )
    sentences = []
    if waiting:
        critical = sum(event.severity == "critical" for event in waiting)
        sentences.append(f"Needs action: {_count(len(waiting), 'open')}, {critical} critical.")
    else:
        sentences.append("No open event needs action.")
    if answered:
        sentences.append(f"Open, and answered or muted: {answered}.")
    if over:
        sentences.append(f"{_count(over, 'critical')} closed.")
    return " ".join(sentences)


def _count(number: int, adjective: str) -> str:
    return f"{number} {adjective} event{'s' * (number != 1)}"


def describe_growth(growth: Growth) -> str:
    length, shift = format_duration(growth.length), format_duration(growth.shift)
    text = f"Mean rates of the last {length}, against the same hours {shift} earlier."
    return f"{text} Those are other days of the week." if growth.shift % WEEK else text


def growth_tables(growth: Growth) -> list[Cells]:
    return [
        [
            [title, "Before", "After", "Change", "By"],
            *(
                [
                    where,
                    format_rate(before),
                    format_rate(after),
                    signed_rate(after - before, "bits"),
                    f"{after / before - 1:+.0%}" if before else "new",
                ]
                for where, before, after in movers
            ),
        ]
        for title, movers in (("Grew most", growth.grew), ("Shrank most", growth.shrank))
        if movers
    ]


def print_review(review: Review, zone: ZoneInfo) -> None:
    screen, waiting = console(), review.to_act_on
    screen.print(headline(review), style="bold")
    if waiting:
        screen.print(events_table(waiting, zone), end="")
    if review.bins["observed"].count():
        _print_traffic(screen, review, zone)
    if others := review.folded[len(waiting) :]:
        print_title(screen, "Other events, by impact" if waiting else "Events, by impact")
        repeats = {first.id: rest for first, *rest in others}
        screen.print(events_table([fold[0] for fold in others], zone, repeats))
    if review.growth and (tables := growth_tables(review.growth)):
        print_title(screen, "What grew and shrank")
        say(screen, describe_growth(review.growth), style="dim")
        print_cells(screen, [row for table in tables for row in table])
    screen.print()


def _print_traffic(screen: Console, review: Review, zone: ZoneInfo) -> None:
    glyphs, times = ASCII if screen.options.ascii_only else UNICODE, review.bins.index
    start, end = (time.tz_convert(zone) for time in (times[0], times[-1] + review.step))
    print_title(screen, f"All traffic, {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}")
    plot = Plot(review.drawn, review.step, screen.width, glyphs, "bits")
    lines = [
        Text(f"  {glyphs.observed} observed   {glyphs.expected} expected", "dim"),
        *plot.curves(),
        *plot.time_axis([event for event in review.events if not event.muted], zone),
        plot.scores(review.bins["score"].to_numpy()),
    ]
    print_plot(screen, lines)
