"""Files of flow records, each of which must count once however it grows, moves or is copied."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tmanom.ingest.context import Context
from tmanom.ingest.files.archives import members
from tmanom.ingest.files.documents import HEAD_BYTES, Document
from tmanom.monitor.clock import FAR_FUTURE, MAX_BINS_AHEAD
from tmanom.monitor.feed.intake import Intake
from tmanom.monitor.state.shares import Share
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)

Found = list[tuple[Share, TrafficMatrix]]


class RecordFiles:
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
            is_alike = share.head.startswith(other.head) or other.head.startswith(share.head)
            if not is_alike or not _hold_the_same(share, other):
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
