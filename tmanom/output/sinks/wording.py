"""Notices in words, for the sinks that people read."""

from collections.abc import Sequence

from tmanom.monitor.state.notices import Change, Notice
from tmanom.output.terminal import printable


def latest(notices: Sequence[Notice]) -> list[tuple[str, Notice]]:
    """Each event once, with what has happened to it: a person needs no second line."""
    changes: dict[str, list[Change]] = {}
    for notice in notices:
        changes.setdefault(notice.event.id, []).append(notice.change)
    last = {notice.event.id: notice for notice in notices}
    return [(_title(changes[key]), notice) for key, notice in last.items()]


def _title(changes: list[Change]) -> str:
    """Such as `Opened and closed`. To someone who hears of an event now, it has not escalated."""
    words = [str(change) for change in ("opened", "escalated") if change in changes][:1]
    if changes[-1] in ("eased", "closed"):
        words.append(changes[-1])
    return " and ".join(words or ["updated"]).capitalize()


def one_line(text: str, most: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= most else line[: most - 3] + "..."
