"""Read the files that have changed, in batches, and leave out those that cannot be read."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.archives import members
from tmanom.ingest.files.documents import HEAD_BYTES, Document, begin_alike
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.records.columns import holds_records
from tmanom.monitor.clock import FAR_FUTURE, MAX_BINS_AHEAD
from tmanom.monitor.feed.intake import Intake
from tmanom.monitor.feed.listing import Listing
from tmanom.monitor.messages import describe
from tmanom.monitor.state.shares import Share
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure

log = logging.getLogger(__name__)

T = TypeVar("T")
BATCH = 256  # files that are read, and then kept, together
MIN_FILES = 512  # read whatever their times, since a copy may have been given another
_RETRIED = 16  # failed files in each tick; if one of them reads, all are tried
_MIN_NEIGHBOURS = 16
Found = list[tuple[Share, TrafficMatrix]]


class FileFeed:
    def __init__(self, intake: Intake, listing: Listing) -> None:
        self._intake, self._listing = intake, listing
        self._state, self._checkpoint = intake.state, intake.state.checkpoint
        self._records = RecordFiles(intake)
        self._usage_error: UsageError | None = None

    def pull(self) -> None:
        listing, checkpoint = self._listing, self._checkpoint
        changed = listing.changed()
        failed = listing.failed()
        if self._intake.options.start:  # times are counted through all the files
            self._read(sorted(listing.present) if changed or failed else [])
        elif checkpoint.step_seconds is None:
            self._read(self._within_reach(listing.by_age({*changed, *failed})))
            if checkpoint.step_seconds:  # a file of one row could not be read alone until now
                self._read(listing.failed())
        else:
            fresh = set(changed)
            self._retry([name for name in failed if name not in fresh])
            self._read(self._within_reach(changed))
        if self._usage_error and checkpoint.step_seconds is None:
            raise self._usage_error
        listing.retire_idle()

    def _retry(self, failed: list[str]) -> None:
        """A flag, a node map or a permission may have been mended."""
        self._read(self._listing.by_age(failed[:_RETRIED]))
        if not all(map(self._listing.is_new, failed[:_RETRIED])):
            self._read(self._listing.by_age(failed[_RETRIED:]))

    def _within_reach(self, names: list[str]) -> list[str]:
        """Without the files that were last written before the history begins."""
        if len(names) <= MIN_FILES:
            return names
        present, last = self._listing.present, self._checkpoint.position or self._state.now
        newest = min(max(stamp.modified for stamp in present.values()), last.timestamp())
        oldest = newest - self._intake.reach.total_seconds()
        too_old = {name for name in names[:-MIN_FILES] if present[name].modified < oldest}
        if too_old:
            self._listing.retire(list(too_old))
        return [name for name in names if name not in too_old]

    def _read(self, names: list[str]) -> None:
        """`names` are oldest first."""
        records, tables = list[str](), list[str]()
        measures_of = self._listing.measures_of
        for name in (name for name in names if "bits" in measures_of(name)):
            try:
                is_records = _holds_records(name, self._intake.options)
            except Exception as error:
                self._note_failed(name, error)
            else:
                (records if is_records else tables).append(name)
        if records:
            self._read_records(records)
        if tables:
            self._read_tables(tables, "bits")
        # Until there are bits, the step and the flows are unknown, and these files stay unread.
        for measure in MEASURES[1:] if self._state.layouts.flows else ():
            if own := [name for name in names if measure in measures_of(name)]:
                self._read_tables(own, measure)

    def _read_records(self, names: list[str]) -> None:
        for batch in _batches(names):
            for read, found in self._readable(batch, self._records.read):
                self._records.replace(read, found or [])
                self._listing.note_read(read)
            self._state.keep_progress()

    def _read_tables(self, names: list[str], measure: Measure) -> None:
        intake, checkpoint, listing = self._intake, self._checkpoint, self._listing
        since = checkpoint.position
        if since is not None and (checkpoint.learning or any(map(listing.is_new, names))):
            since -= intake.reach
        reader = partial(self._table, measure, since)
        neighbours: list[str] = []
        # A bin is then made of several readings, and the earlier ones may be in other files.
        # So may the other interfaces of a link, whatever the names of their files.
        options = intake.options
        needs_neighbours = bool(options.counters or options.step or options.links)
        if needs_neighbours:
            count = len(listing.present) if options.links else max(_MIN_NEIGHBOURS, 3 * len(names))
            neighbours = listing.latest(measure, count, 3 * checkpoint.step)
        for batch in [names] if options.start or options.links else _batches(names):
            earlier = [name for name in neighbours if name not in batch]
            for read, traffic in self._readable([*earlier, *batch], reader):
                if traffic is not None:
                    intake.add(traffic, measure)
                listing.note_read(set(read).intersection(batch))
            if needs_neighbours:
                neighbours = [name for name in batch[-BATCH // 4 :] if not listing.is_new(name)]
            self._state.keep_progress()

    def _table(
        self, measure: Measure, since: pd.Timestamp | None, names: Sequence[str], context: Context
    ) -> TrafficMatrix:
        traffic = self._intake.read_measure(measure, names, (since, None), context)
        # A file that leaps into the future is kept, since our own clock may be slow.
        is_ahead = traffic.start > self._state.now + MAX_BINS_AHEAD * traffic.step
        if since and is_ahead and self._state.history.end(before=traffic.start) != traffic.start:
            context.about(names[-1]).leave_out(
                f"it begins at {traffic.start:%Y-%m-%d %H:%M} UTC, in the future, so it is not "
                "scored now. Check --timezone and the clocks.",
                int(traffic.present.sum()),
            )
        return traffic

    def _readable(
        self, names: list[str], reader: Callable[[Sequence[str], Context], T]
    ) -> Iterator[tuple[list[str], T | None]]:
        """Read the files together, without those that fail alone, or else in halves."""
        while names:
            try:
                result = self._intake.read(partial(reader, names), names)
            except Exception as error:
                if (bad := self._bad_file(names, error, reader)) is not None:
                    names = [name for name in names if name != bad]
                    continue
                yield from self._readable(names[: len(names) // 2], reader)
                yield from self._readable(names[len(names) // 2 :], reader)
            else:
                yield names, result
            return

    def _bad_file(
        self, names: list[str], error: Exception, reader: Callable[[Sequence[str], Context], object]
    ) -> str | None:
        """The one of `names` that `error` blames, if it also fails alone."""
        if len(names) == 1:
            self._note_failed(names[0], error)
            return names[0]
        for name in names:
            if str(error).startswith((f"{name}:", f"{name},")):
                try:
                    self._intake.read(partial(reader, [name]), [name])
                except Exception as own:
                    self._note_failed(name, own)
                    return name
        return None

    def _note_failed(self, name: str, error: Exception) -> None:
        if isinstance(error, UsageError):
            self._usage_error = error
        problem = describe(error, "reading it")
        self._listing.note_failed(name, problem if name in problem else f"{name}: {problem}")


def _holds_records(name: str, options: ReadOptions) -> bool:
    """An archive is judged by its first file."""
    first = next(members(Document.of(Path(name), options.encoding), Context(options)), None)
    return first is not None and holds_records(first, options)


def _batches(names: list[str]) -> list[list[str]]:
    """Cut by name, which keeps neighbouring bins together even in a copied folder."""
    order = {name: number for number, name in enumerate(names)}
    names = sorted(names)
    return [
        sorted(names[first : first + BATCH], key=order.__getitem__)
        for first in range(0, len(names), BATCH)
    ]


class RecordFiles:
    """Each file of flow records must count once, however it grows, moves or is copied."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._state = intake, intake.state
        state = intake.state
        self._horizon = state.now + MAX_BINS_AHEAD * state.checkpoint.step
        self._stored_until = state.checkpoint.position and state.history.end(before=FAR_FUTURE)

    def read(self, names: Sequence[str], context: Context) -> Found:
        """A share for each file, or for each in an archive."""
        from tmanom.ingest.records.files import read_each_file

        documents = {
            member: name
            for name in names
            for member in members(Document.of(Path(name), context.options.encoding), context)
        }
        sums = read_each_file(list(documents), context, self._state.layouts.flows)
        context.use("series", "measures")
        context.warn_of_unused_flags()
        found = []
        for document, name in documents.items():
            if (traffic := sums.get(document.name)) is not None:
                total = float(np.nansum(traffic.values, dtype=float))
                found.append((Share(name, document.head, traffic.start, total), traffic))
        return found

    def replace(self, names: Sequence[str], found: Found) -> None:
        """Let what was `found` in these files take the place of what they held before."""
        shares, checkpoint = self._state.shares, self._state.checkpoint
        checkpoint.summed, changed = True, set(names)
        others = {}
        for key, other in shares.pending().items():
            if other.file not in changed:
                others[key] = other
            else:
                shares.remove(key)
        for share, traffic in found:
            checkpoint.step_seconds = int(traffic.step.total_seconds())
            if self._displaces_its_copies(share, others):
                shares.add(share, traffic)
                self._follow_collector(traffic)
        for traffic in shares.sums(checkpoint.step):
            self._intake.add(traffic)
        shares.forget(checkpoint.position)

    def _displaces_its_copies(self, share: Share, others: dict[int, Share]) -> bool:
        """Of a file and what it was before it was renamed, packed or copied, the fuller counts."""
        for key, other in list(others.items()):
            if not (_hold_the_same(share, other) and begin_alike(share.head, other.head)):
                continue
            if other.total > share.total:
                return False
            self._state.shares.remove(key)
            del others[key]
        return True

    def _follow_collector(self, traffic: TrafficMatrix) -> None:
        """Records of the present, after some of the future, show a clock that was set back.

        Those must go, or the real records of their bins would be added to them.
        """
        now, until = self._state.now, self._stored_until
        if until and until > self._horizon and abs(traffic.end - now) <= self._horizon - now:
            log.warning("The collector's clock went back. Its bins of the future are left out.")
            self._state.history.mark_misdated(after=traffic.end, until=until)
            self._state.shares.remove_misdated()
            self._stored_until = None


def _hold_the_same(share: Share, other: Share) -> bool:
    """Whether files that begin alike are one. As one grows, a long record may move its start."""
    if share.start == other.start:
        return True
    # pmacct's totals have their time in the file's name alone, and those of two bins may be equal.
    return share.total != other.total and min(len(share.head), len(other.head)) == HEAD_BYTES
