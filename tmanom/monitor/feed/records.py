"""Files of flow records, each of which must count once however it grows, moves or is copied."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.collectors.read import add_records
from tmanom.ingest.files.documents import Document
from tmanom.ingest.flags import reporting_unused
from tmanom.ingest.read import flags_used_later
from tmanom.monitor.clock import FAR_FUTURE, MAX_BINS_AHEAD
from tmanom.monitor.feed.intake import Intake
from tmanom.monitor.state.ledger import Stamp
from tmanom.monitor.state.shares import Share
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)

_MAX_BLANK_DISTANCE = pd.Timedelta(days=30)  # every bin between it and the records takes memory


class RecordFiles:
    def __init__(self, intake: Intake, present: Mapping[str, Stamp]) -> None:
        self._intake, self._state, self._present = intake, intake.state, present
        state = intake.state
        self._horizon = state.now + MAX_BINS_AHEAD * state.checkpoint.step
        self._stored_until = state.checkpoint.position and state.history.end(before=FAR_FUTURE)

    def read_with(self, names: Sequence[str]) -> list[str]:
        """The other files that were summed with one of these, and so must be read again."""
        shares, changed = self._state.shares.pending().values(), set(names)
        mates = {name for each in shares if changed.intersection(each.files) for name in each.files}
        return sorted((mates - changed) & self._present.keys())

    def read(self, names: Sequence[str]) -> tuple[Share, TrafficMatrix]:
        paths, options = [Path(name) for name in names], self._intake.stepped_options
        with reporting_unused(options, besides=["step", *flags_used_later(options)]):
            traffic = add_records(self._blank(names[-1]), paths, options, self._state.now)
        traffic = traffic.rows(int(traffic.present.argmax()), len(traffic))
        total = float(np.nansum(traffic.values, dtype=float))
        return Share(tuple(names), Document.of(paths[0]).head, traffic.start, total), traffic

    def replace(self, names: Sequence[str], found: tuple[Share, TrafficMatrix] | None) -> None:
        """Let what was `found` in these files take the place of what they held before."""
        shares, checkpoint = self._state.shares, self._state.checkpoint
        checkpoint.summed = True
        pending = shares.pending()
        for key in [key for key, each in pending.items() if not set(names).isdisjoint(each.files)]:
            shares.remove(key)
            del pending[key]
        if found is None:
            return
        share, traffic = found
        checkpoint.step_seconds = int(traffic.step.total_seconds())
        for key, other in pending.items():
            if other.start != share.start or not share.head.startswith(other.head):
                continue
            if self._has_moved(other):
                shares.remove(key)
            elif (other.head, other.total) == (share.head, share.total):
                log.warning("%s repeats %s, so it is left out.", names[0], other.files[0])
                return
        shares.add(share, traffic)
        self._follow_collector(traffic)

    def _has_moved(self, share: Share) -> bool:
        """Whether its file was renamed or packed. A new file may have taken the name since."""
        with suppress(InputError):
            return not Document.of(Path(share.files[0])).head.startswith(share.head)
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

    def store_sums(self) -> None:
        state = self._state
        for traffic in state.shares.sums(state.checkpoint.step):
            self._intake.add(traffic)
        state.shares.forget(state.checkpoint.position)

    def _blank(self, name: str) -> TrafficMatrix | None:
        """One empty bin, which names the flows that are zero where they have no record."""
        state, step = self._state, self._state.checkpoint.step
        written = min(self._present[name].modified, state.now.timestamp())
        last, flows = state.history.end(before=state.now), state.layouts.flows
        if last is None or abs(last.timestamp() - written) > _MAX_BLANK_DISTANCE.total_seconds():
            return None
        return TrafficMatrix(last, step, flows, np.full((1, len(flows)), np.nan, np.float32))
