"""Bring the stored bins up to date with what is new in the sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.collectors.bins import add_up
from tmanom.ingest.collectors.read import holds_records, is_server
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_traffic
from tmanom.monitor import codec
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.monitor.state.ledger import Ledger
from tmanom.monitor.state.shares import Share
from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import TrafficMatrix

T = TypeVar("T")
_DAY = pd.Timedelta(days=1)
_WRITING_SECONDS = 60  # an unreadable file that changed this lately is still being written
_READ_ALONE = 16  # the newest files of flow records, which may yet change
MIN_FILES = 512


class Feed:
    """Failures become `problems`: the tick goes on, and the next one tries again."""

    def __init__(
        self, store: Store, checkpoint: Checkpoint, options: ReadOptions, span: pd.Timedelta
    ) -> None:
        self._store, self._checkpoint, self._options, self._span = store, checkpoint, options, span
        self._now, self._unread = checkpoint.last_tick, set[str]()
        others = (options.routing, options.link_loads, options.node_map, options.credentials)
        self._others = [path for path in others if path]
        self.problems: list[str] = []

    def pull(self, sources: Sequence[str], others: Sequence[Path], *, stale: bool) -> float:
        """Return when the newest file was written, or infinity for other kinds of source.

        `others` are files of ours that may lie among the traffic.
        """
        live = [each for each in sources if is_server(each) or each == "-" or _is_pipe(each)]
        self._ledger = ledger = Ledger(self._store, self._now, [*self._others, *others])
        try:
            if names := [each for each in sources if each not in live]:
                self._pull_files(ledger.changed(names, thorough=stale))
                ledger.save(self._unread)
        except InputError as error:
            self.problems.append(str(error))
        try:
            if live:
                self._pull_live(live)
        except InputError as error:
            self.problems.append(str(error))
        return np.inf if live or not ledger.present else max(ledger.present.values()).modified

    def _pull_live(self, sources: list[str]) -> None:
        checkpoint = self._checkpoint
        since = checkpoint.position
        if since is None:  # with room for bins that are held back
            since = self._now - self._span - _DAY
        with suppress(NoRowsError):
            self._add(read_traffic(sources, self._reading(), since=since, until=self._now))
            checkpoint.summed = bool(self._options.table or self._options.preset)

    def _pull_files(self, changed: list[str]) -> None:
        if not changed:
            return
        ledger, checkpoint, options = self._ledger, self._checkpoint, self._options
        since = checkpoint.position
        if since is not None and (checkpoint.learning or any(map(ledger.is_new, changed))):
            since -= self._span
        # From --start, times are counted through all the files.
        changed = sorted(ledger.present) if options.start else self._within_reach(changed)
        kinds = (self._readable([name], self._holds_records) for name in changed)
        is_records = dict(zip(changed, map(any, kinds), strict=True))
        self._pull_records([name for name in changed if is_records[name]])
        tables = [name for name in changed if not is_records[name] and name not in self._unread]
        if tables and (options.counters or options.step):
            # A bin is made of several readings, and the earlier ones may be in other files.
            earlier = ledger.latest(max(16, 3 * len(tables)), 3 * checkpoint.step)
            tables = [*(name for name in earlier if name not in is_records), *tables]

        def read(names: Sequence[str]) -> TrafficMatrix:
            return read_traffic(names, self._reading(), since=since)

        for traffic in self._readable(tables, read):
            self._add(traffic)

    def _within_reach(self, names: list[str]) -> list[str]:
        """Without the files that were last written before the history begins."""
        present = self._ledger.present
        newest = min(max(present.values()).modified, self._now.timestamp())
        if (position := self._checkpoint.position) is not None:
            newest = min(newest, position.timestamp())
        oldest = newest - (self._span + _DAY).total_seconds()
        # The newest count in any case, since a copy may have been given another time.
        recent = sum(present[name].modified >= oldest for name in names)
        return names[-max(recent, MIN_FILES) :]

    def _pull_records(self, changed: list[str]) -> None:
        if not changed:
            return
        checkpoint, present, touched = self._checkpoint, self._ledger.present, set(changed)
        before: list[Share] = codec.decode(self._store.cached("shares")) or []
        shares = [each for each in before if touched.isdisjoint(each.names)]
        mates = {name for each in before if each not in shares for name in each.names} - touched
        changed = [*sorted(mates & present.keys()), *changed]
        checkpoint.summed = True

        def read(names: Sequence[str]) -> Share:
            share = Share.read(names, self._options, self._blank())
            checkpoint.step_seconds = int(share.traffic.step.total_seconds())
            return share

        # The first read takes enough files to show the collector's step.
        split = max(len(changed) - _READ_ALONE, 0 if checkpoint.step_seconds else 3)
        for names in (changed[:split], *([name] for name in changed[split:])):
            for share in self._readable(names, read):
                moved = (each for each in shares if each.names[0] not in present)
                gone = [each for each in moved if share.continues(each)]
                shares = [*(each for each in shares if each not in gone), share]
        shares += [each for each in before if self._unread.issuperset(each.names)]
        if shares:
            self._add(add_up([share.traffic for share in shares]))
        if (position := checkpoint.position) is not None:
            shares = [rest for share in shares if (rest := share.after(position))]
        self._store.set_cached("shares", codec.encode(shares))

    def _readable(self, names: Sequence[str], read: Callable[[Sequence[str]], T]) -> Iterator[T]:
        """Read the files together or, so that a bad one does not hold up the rest, in halves."""
        try:
            if names:
                yield read(names)
        except NoRowsError:
            return
        except InputError as error:
            blamed = [name for name in names if str(error).startswith((f"{name}:", f"{name},"))]
            first_read = self._checkpoint.position is None
            writing = [name for name in blamed or names if self._is_being_written(name)]
            if first_read and not writing:
                raise
            if len(names) > 1:
                yield from self._readable(names[: len(names) // 2], read)
                yield from self._readable(names[len(names) // 2 :], read)
                return
            self._unread.update(names)
            if not writing:
                self.problems.append(str(error))

    def _is_being_written(self, name: str) -> bool:
        return abs(self._now.timestamp() - self._ledger.present[name].modified) < _WRITING_SECONDS

    def _holds_records(self, names: Sequence[str]) -> bool:
        return holds_records(Path(names[0]), self._options)

    def _reading(self) -> ReadOptions:
        """Once the step is known, a file of one row needs no --step."""
        step = self._checkpoint.step_seconds
        return replace(self._options, step=f"{step}s") if step else self._options

    def _blank(self) -> TrafficMatrix | None:
        checkpoint = self._checkpoint
        if checkpoint.step_seconds is None:
            return None
        flows = History(self._store, checkpoint.step).flows()
        start = (checkpoint.position or self._now).floor(checkpoint.step)
        return TrafficMatrix(start, checkpoint.step, flows, np.full((1, len(flows)), np.nan, "f4"))

    def _add(self, traffic: TrafficMatrix) -> None:
        checkpoint = self._checkpoint
        checkpoint.step_seconds = int(traffic.step.total_seconds())
        last = min(traffic.end, self._now) if checkpoint.position is None else checkpoint.position
        traffic = traffic.rows(traffic.row_at(last - self._span - _DAY), len(traffic))
        if len(traffic):
            History(self._store, traffic.step).add(traffic, checkpoint.position)


def _is_pipe(source: str) -> bool:
    with suppress(OSError):
        return Path(source).is_fifo()
    return False
