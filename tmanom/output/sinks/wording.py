"""Notices in words, for the sinks that people read."""

from collections.abc import Sequence

from tmanom.monitor.state.notices import Notice
from tmanom.output.terminal import printable


def latest(notices: Sequence[Notice]) -> list[tuple[str, Notice]]:
    """Each event once, with what has happened to it: a person needs no second line."""
    opened = {each.event.id for each in notices if each.change == "opened"}
    last = {each.event.id: each for each in notices}.values()
    words = {(True, "opened"): "Opened", (True, "closed"): "Opened and closed"}
    return [(words.get((each.event.id in opened, each.change), "Closed"), each) for each in last]


def one_line(text: str, most: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= most else line[: most - 3] + "..."
