"""Standard output, which cron turns into mail: notices, the status and past events."""

import sys
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.monitor.state.notices import MAX_WAITING, Notice
from tmanom.monitor.status import Status
from tmanom.output.records import json_text
from tmanom.output.sinks.wording import latest
from tmanom.output.terminal import console, discard_output, printable


class Stdout:
    name, batch = "stdout", MAX_WAITING

    def __init__(self, form: str, zone: ZoneInfo) -> None:
        self._form, self._zone = form, zone

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        if not notices:
            return
        try:
            if self._form == "table":
                told = latest(notices)
                for title in dict.fromkeys(word for word, _ in told):
                    print(f"{title}:")
                    alike = [notice for word, notice in told if word == title]
                    self.list_events([notice.event for notice in alike])
                    for notice in alike:
                        print(printable(notice.event.url or notice.explain))
                    print()
            else:
                self._print([notice.record() for notice in notices], "change")
            sys.stdout.flush()
        except OSError as error:
            discard_output()
            raise InputError(f"cannot print the notices: {error.strerror}.") from error

    def list_events(self, events: Sequence[Event]) -> None:
        if self._form != "table":
            self._print([event.record() for event in events])
        elif events:
            from tmanom.output.events import events_table

            console().print(events_table(events, self._zone), "")
        else:
            print("No events.")

    def show_status(self, status: Status, events: Sequence[Event]) -> None:
        if self._form == "json":
            print(json_text(status.record(events)), end="")
            return
        if self._form == "table":
            for name, value in self._lines(status):
                print(f"{name:<13}{printable(value)}")
        if events or self._form == "csv":
            self.list_events(events)

    def _lines(self, status: Status) -> list[tuple[str, object]]:
        def clock(time: pd.Timestamp | None) -> str:
            return "none" if time is None else f"{time.tz_convert(self._zone):%Y-%m-%d %H:%M %Z}"

        checkpoint = status.checkpoint
        lines: list[tuple[str, object]] = [
            ("Last tick", clock(checkpoint.last_tick)),
            ("Data until", clock(checkpoint.last_bin)),
        ]
        if checkpoint.scored_since:
            lines.append(
                ("Scored", f"{clock(checkpoint.scored_since)} to {clock(checkpoint.position)}")
            )
        if checkpoint.score is not None:
            lines.append(("Last score", f"{checkpoint.score:.2f} (the limit is 1)"))
        if checkpoint.learning:
            lines.append(("Learning", checkpoint.learning))
        else:
            lines.append(("Scoring", status.stopped or status.not_scoring or "Up to date."))
        if checkpoint.refit_failure:
            lines.append(("Refit failed", checkpoint.refit_failure))
        if checkpoint.lacking_loads:
            lines.append(("Link loads", checkpoint.lacking_loads))
        lines += [("Problem", problem) for problem in status.problems]
        if checkpoint.rejected:
            lines.append(("Left out", f"{checkpoint.rejected} in the last day, such as:"))
            lines += [("", message) for message in checkpoint.rejects]
        lines += [("Undelivered", f"{n} for {sink}") for sink, n in status.undelivered.items()]
        return [*lines, ("Open events", len(status.firing))]

    def _print(self, records: list[dict[str, Any]], *more_columns: str) -> None:
        if self._form == "json":
            print(json_text({"events": records}), end="")
            return
        from tmanom.output.events import records_csv

        print(records_csv(records, *more_columns), end="")
