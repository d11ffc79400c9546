"""The static site of `monitor --pages`: an index, and a page for each event."""

import re
import shlex
import time
from pathlib import Path

from tmanom.errors import InputError, UsageError
from tmanom.events.event import Event
from tmanom.monitor.health import most_idle
from tmanom.monitor.messages import describe
from tmanom.monitor.recall import Recall
from tmanom.monitor.state.state import State
from tmanom.monitor.status import page_name
from tmanom.study.explanation.job import Explanation
from tmanom.study.review import WEEK

_AWAITED = """
    SELECT id FROM events WHERE ongoing UNION SELECT json_extract(notice, '$.event.id') FROM outbox
"""
_BACKLOG = 50  # other pages in one tick, as when --pages is new
_INDEX = "index.html"
_INDEX_SECONDS = (
    900  # for which it stays while nothing changes: drawing would add a fifth to a tick
)


class Site:
    def __init__(self, folder: Path, url: str | None) -> None:
        if url is not None and not re.fullmatch(r"(?i)https?://[^\s@?#<>|()\"'`\\]+", url):
            raise UsageError(
                "--pages-url: write the address of that folder, as https://HOST/tmanom, with no "
                "user or password: it is sent to every sink."
            )
        self._folder, self.url = folder, url and url.rstrip("/")

    def renew(self, state: State) -> dict[str, str]:
        """Return why pages could not be drawn, by event."""
        recall, store = Recall(state), state.store
        names, has_removed = self._tidy(state)
        # A static page cannot tell that the ticks have stopped, so its script asks the clock.
        stale_at = round(time.time() + most_idle(state.checkpoint).total_seconds())
        due, failures = self._due(recall, names), {}
        if due:
            events = {event.id: event for event in recall.events()}
            explain = recall.explainer([events[key] for key in due], list(events.values()))
            for key in due:
                try:
                    self._draw(recall, explain(events[key]), stale_at)
                except Exception as error:  # one bad page must not hold up the others
                    failures[key] = describe(error, f"drawing the page of {key}")
        period = state.now.timestamp() // _INDEX_SECONDS
        shown = {"period": period, "health": list(recall.status.standing)}
        if due or has_removed or _INDEX not in names or shown != store.fact("index"):
            self._draw_index(recall, stale_at + _INDEX_SECONDS)
            store.set_fact("index", shown)
        return failures

    def _tidy(self, state: State) -> tuple[set[str], bool]:
        """Remove the pages of forgotten events. Return the files' names, and whether any went."""
        forgotten = "FROM pages WHERE id NOT IN (SELECT id FROM events)"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for (key,) in state.store.sql(f"SELECT id {forgotten}"):
                (self._folder / page_name(key)).unlink(missing_ok=True)
            names = {path.name for path in self._folder.iterdir()}
        except OSError as error:
            raise InputError(f"cannot use {self._folder}: {error.strerror}.") from error
        return names, state.store.sql(f"DELETE {forgotten}").rowcount > 0

    def _draw_index(self, recall: Recall, stale_at: int) -> None:
        from tmanom.output.report.review import write_review_page

        now, position = recall.state.now, recall.state.checkpoint.position
        write_review_page(
            self._folder / _INDEX,
            "index.html",
            recall.review(min(now, position or now) - WEEK),
            recall.settings.zone,
            link=_link,
            health=recall.status.standing,
            stale_at=stale_at,
        )

    def _due(self, recall: Recall, names: set[str]) -> list[str]:
        """Of the missing and outdated pages: all that a notice may link to, and the latest."""
        awaited = {key for (key,) in recall.state.store.sql(_AWAITED)}
        rows = recall.state.store.sql(
            "SELECT id, mark FROM events LEFT JOIN pages USING (id) ORDER BY start DESC"
        )
        due = [
            key for key, mark in rows if mark != _stamp(recall, key) or page_name(key) not in names
        ]
        others = [key for key in due if key not in awaited]
        return [*(key for key in due if key in awaited), *others[:_BACKLOG]]

    def _draw(self, recall: Recall, found: Explanation, stale_at: int) -> None:
        from tmanom.output.report.explanation import write_explanation_page

        event, path = found.event, self._folder / page_name(found.event.id)
        # A page outlives the traffic that it shows, and must not lose that to a late mark.
        if found.scores.size or event.ongoing or not path.exists():
            write_explanation_page(
                path,
                found,
                recall.settings.zone,
                template="live.html",
                link=_link,
                state=shlex.quote(str(recall.status.folder)),
                stale_at=stale_at,
            )
        stamp = _stamp(recall, event.id)
        recall.state.store.sql("REPLACE INTO pages VALUES (?, ?)", [event.id, stamp])


def _link(event: Event) -> str:
    return page_name(event.id)


def _stamp(recall: Recall, key: str) -> str:
    mark = recall.status.marks.by_id.get(key)
    return repr(mark.shown) if mark else ""
