"""Which files are new or have changed, at little cost even beside a year of old ones."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tmanom.ingest.files.paths import Walk
from tmanom.monitor.messages import describe
from tmanom.monitor.state.ledger import Entry, Ledger, Stamp
from tmanom.monitor.state.state import State
from tmanom.traffic.measures import Measure

WATCHED = 1000  # the newest files never become old
IN_TURN = 1000  # old files that a tick looks at; all of a year's would double its time
_IDLE_SECONDS = 6 * 3600  # a file that has changed since may well grow again
_RETIRED_TOGETHER = 500  # files, since that writes the list of old ones anew
_WRITING_SECONDS = 60  # an unreadable file that changed this lately may still be being written
_MAX_CLOCK_SKEW_SECONDS = 3600


class Listing:
    """The files of the sources. `present` has all but the old ones whose turn it is not."""

    def __init__(
        self,
        state: State,
        sources: Sequence[str],
        count_sources: Mapping[Measure, str],
        own_files: Sequence[Path],
        *,
        looks_at_all: bool,
    ) -> None:
        self._ledger = ledger = Ledger(state.store)
        self._now = state.now.timestamp()
        self.failures: list[str] = []
        self.count_failures: list[str] = []  # of --packets and --flow-counts
        self._measures: dict[str, list[Measure]] = {}
        due, resting = ledger.take_turn(None if looks_at_all else IN_TURN)
        self._walk, self._listed = Walk(ignored=resting, known=due), list[str]()
        listed: list[tuple[Measure, str]] = [("bits", source) for source in sources]
        for measure, source in [*listed, *count_sources.items()]:
            self._list(measure, source)
        own = {path.resolve() for path in own_files}
        own_names = tuple(path.name for path in own_files)
        self.present: dict[str, Stamp] = {}
        for name in self._listed:
            stem = name.removesuffix("-journal")
            if not (stem.endswith(own_names) and Path(stem).resolve() in own):
                with suppress(FileNotFoundError):  # rotated away since it was listed
                    found = os.stat(name)
                    self.present[name] = Stamp(found.st_mtime, found.st_size)
        self._sees_all = not (self.failures or self._walk.unreadable)
        if self._sees_all:  # else they may only be out of sight
            ledger.remove(ledger.recent.keys() - self.present.keys())

    def measures_of(self, name: str) -> list[Measure]:
        """What the file is read for. One of --packets may lie among the traffic, and is none."""
        return self._measures.get(name, ["bits"])

    def changed(self) -> list[str]:
        """The files that have not been tried as they are now, oldest first."""
        stamp_of = self._ledger.stamp_of
        return self.by_age(name for name, stamp in self.present.items() if stamp != stamp_of(name))

    def failed(self) -> list[str]:
        """The files that could not be read, the longest untried first."""
        entries = self._ledger.recent.items()
        return [name for name, entry in entries if entry.problem and name in self.present]

    def problems(self) -> dict[str, str]:
        """Why files and subfolders failed. A file that is being written has a minute's grace."""
        return self._walk.unreadable | {
            name: entry.problem
            for name, entry in sorted(self._ledger.recent.items())
            if entry.problem
            and not (entry.writing_since is not None and self._is_fresh(entry.writing_since))
        }

    def is_new(self, name: str) -> bool:
        return name not in self._ledger.recent or bool(self._ledger.recent[name].problem)

    def latest(self, measure: Measure, count: int, span: pd.Timedelta) -> list[str]:
        """Up to `count` files that have been read, and were written within `span` of the last."""
        own = (name for name in self.present if measure in self.measures_of(name))
        names = self.by_age(name for name in own if not self.is_new(name))[-count:]
        if not names:
            return []
        since = min(self.present[names[-1]].modified, self._now) - span.total_seconds()
        return [name for name in names if self.present[name].modified >= since]

    def note_read(self, names: Iterable[str]) -> None:
        for name in names:
            self._ledger.note(name, Entry(self.present[name]))

    def note_failed(self, name: str, problem: str) -> None:
        stamp, before = self.present[name], self._ledger.recent.get(name)
        since = None
        if self._is_fresh(stamp.modified):
            since = (before and before.writing_since) or self._now
        self._ledger.note(name, Entry(stamp, problem, since))

    def retire(self, names: Sequence[str]) -> None:
        """Count these as old files, and forget the old ones that are gone."""
        stamps = {name: self.present[name] for name in names}
        self._ledger.retire(stamps, forgets_gone=self._sees_all)

    def retire_idle(self) -> None:
        if len(self._ledger.recent) >= WATCHED + _RETIRED_TOGETHER:
            read = self.by_age(name for name in self.present if not self.is_new(name))[:-WATCHED]
            idle = [n for n in read if abs(self._now - self.present[n].modified) > _IDLE_SECONDS]
            if len(idle) >= _RETIRED_TOGETHER:
                self.retire(idle)

    def by_age(self, names: Iterable[str]) -> list[str]:
        """Oldest first. A file from the future counts as oldest, or it would stay the newest."""

        def age(name: str) -> tuple[bool, float, str]:
            modified = self.present[name].modified
            return modified <= self._now + _MAX_CLOCK_SKEW_SECONDS, modified, name

        return sorted(names, key=age)

    def _list(self, measure: Measure, source: str) -> None:
        try:
            names = self._walk.files(source)
        except Exception as error:
            failures = self.failures if measure == "bits" else self.count_failures
            failures.append(describe(error, f"listing {source}"))
            return
        self._listed += names
        for name in names if measure != "bits" else ():
            self._measures.setdefault(name, []).append(measure)

    def _is_fresh(self, time: float) -> bool:
        return abs(self._now - time) < _WRITING_SECONDS
