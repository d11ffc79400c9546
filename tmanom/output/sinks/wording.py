"""Notices in words, for the sinks that people read."""

from collections.abc import Sequence

from tmanom.monitor.state.notices import Change, Notice
from tmanom.output.terminal import printable


def latest(notices: Sequence[Notice]) -> list[tuple[str, Notice]]:
    """Each event once, with what has happened to it: a person needs no second line."""
    changes: dict[str, set[Change]] = {}
    for each in notices:
        changes.setdefault(each.event.id, set()).add(each.change)
    last = {each.event.id: each for each in notices}
    return [(_title(changes[key]), each) for key, each in last.items()]


def _title(changes: set[Change]) -> str:
    """Such as `Opened and closed`. To someone who hears of an event now, it has not escalated."""
    first = [change for change in ("opened", "escalated") if change in changes][:1]
    return " and ".join(first + ["closed"] * ("closed" in changes)).capitalize()


def one_line(text: str, most: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= most else line[: most - 3] + "..."
