"""Which files are new or have changed, at little cost even beside a year of old ones."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tmanom.ingest.files.paths import Known, expand_sources
from tmanom.monitor.failures import describe
from tmanom.monitor.state.ledger import Entry, Ledger, Stamp
from tmanom.monitor.state.state import State
from tmanom.traffic.measures import Measure

WATCHED = 600  # the newest files, whose size and time are looked at in every tick
_SWEEP_SECONDS = 3600
_WRITING_SECONDS = 60  # an unreadable file that changed this lately may still be being written
_MAX_CLOCK_SKEW_SECONDS = 3600


class Listing:
    """The files of the sources. Old ones are known by name, and looked at only in a sweep."""

    def __init__(
        self,
        state: State,
        sources: Sequence[str],
        count_sources: Mapping[Measure, str],
        own_files: Sequence[Path],
        *,
        thorough: bool,
        whole: bool,
    ) -> None:
        """`thorough` asks for a sweep, at most once an hour; `whole` asks for one now."""
        self._ledger = ledger = Ledger(state.store)
        self._now = state.now.timestamp()
        self._own: dict[str, set[Path]] = {}  # the folders of the files of each name
        for path in own_files:
            self._own.setdefault(path.name, set()).add(path.resolve().parent)
        self.present: dict[str, Stamp] = {}
        self.failures: list[str] = []
        self._skipped: dict[str, str] = {}  # why subfolders could not be read, by path
        self.count_failures: list[str] = []  # of --packets and --flow-counts
        self._count_sources, self._measures = count_sources, dict[str, list[Measure]]()
        old_names = Known(ledger.old_names())
        self._is_sweep = (
            whole
            or not old_names
            or len(ledger.recent) - len(self.failed()) > 1.5 * WATCHED
            or (thorough and abs(self._now - ledger.swept) >= _SWEEP_SECONDS)
        )
        if not self._is_sweep:
            self._list(sources, old_names)
            # Those that the sources name one by one are listed even if they are old.
            unseen = self.present.keys() - ledger.recent.keys()
            self._is_sweep = len(old_names.others(unseen)) < len(unseen)
        self._old: dict[str, Stamp] = {}
        if self._is_sweep:
            self._list(sources, None)
            self._sweep()
        if self._sees_all:  # else they may only be out of sight
            ledger.remove(ledger.recent.keys() - self.present.keys())

    @property
    def _sees_all(self) -> bool:
        return not self.failures and not self._skipped

    def measures_of(self, name: str) -> list[Measure]:
        """What the file is read for. One of --packets may lie among the traffic, and is none."""
        return self._measures.get(name, ["bits"])

    def changed(self) -> list[str]:
        """The files that have not been tried as they are now, oldest first."""
        recent = self._ledger.recent
        return self.by_age(
            name
            for name, stamp in self.present.items()
            if stamp != (recent[name].stamp if name in recent else self._old.get(name))
        )

    def failed(self) -> list[str]:
        """The files that could not be read, the longest untried first."""
        return [name for name, entry in self._ledger.recent.items() if entry.problem]

    def problems(self) -> dict[str, str]:
        """Why files and subfolders failed. A file that is being written has a minute's grace."""
        return self._skipped | {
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

    def pass_over(self, names: Sequence[str]) -> None:
        """Count these as old files, unread."""
        if names:
            self._ledger.remove(self._ledger.recent.keys() & names)
            self._old = self._ledger.old() | {name: self.present[name] for name in names}
            self._ledger.set_old(self._old)

    def retire_surplus(self) -> None:
        """After a sweep, all but the newest files become old."""
        if self._is_sweep:
            read = [name for name in self.present if not self.is_new(name)]
            self.pass_over(self.by_age(read)[:-WATCHED])

    def by_age(self, names: Iterable[str]) -> list[str]:
        """Oldest first. A file from the future counts as oldest, or it would stay the newest."""

        def age(name: str) -> tuple[bool, float, str]:
            modified = self.present[name].modified
            return modified <= self._now + _MAX_CLOCK_SKEW_SECONDS, modified, name

        return sorted(names, key=age)

    def _list(self, sources: Sequence[str], without: Known | None) -> None:
        self._skipped = {}
        self.failures, self.count_failures, self._measures = [], [], {}
        listed: list[tuple[Measure, str]] = [("bits", source) for source in sources]
        for measure, source in [*listed, *self._count_sources.items()]:
            try:
                paths = expand_sources([source], without, self._skipped)
            except Exception as error:
                failures = self.failures if measure == "bits" else self.count_failures
                failures.append(describe(error, f"listing {source}"))
                continue
            if measure != "bits":
                for path in paths:
                    self._measures.setdefault(str(path), []).append(measure)
            for path in filter(self._is_traffic, paths):
                with suppress(FileNotFoundError):  # rotated away since it was listed
                    found = path.stat()
                    self.present[str(path)] = Stamp(found.st_mtime, found.st_size)

    def _sweep(self) -> None:
        """Forget the old files that are gone or have changed."""
        before, present = self._ledger.old(), self.present
        self._old = {
            name: stamp
            for name, stamp in before.items()
            if present.get(name, None if self._sees_all else stamp) == stamp
        }
        if len(self._old) < len(before):
            self._ledger.set_old(self._old)
        if before:
            self._ledger.note_sweep(self._now)

    def _is_traffic(self, path: Path) -> bool:
        own = self._own.get(path.name.removesuffix("-journal"))
        return own is None or path.resolve().parent not in own

    def _is_fresh(self, time: float) -> bool:
        return abs(self._now - time) < _WRITING_SECONDS
