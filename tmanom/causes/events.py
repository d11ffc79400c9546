"""Give the events of a detection their causes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from zoneinfo import ZoneInfo

from tmanom.causes.options import CauseOptions
from tmanom.causes.question import question_of
from tmanom.events.event import Event
from tmanom.ingest.context import Report
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import flags_used_later
from tmanom.traffic.matrix import TrafficMatrix


class Causes:
    """Read the traffic with its `report`, from which it learns where the records are."""

    def __init__(self, options: CauseOptions, reading: ReadOptions, scratch: ExitStack) -> None:
        self._is_wanted, self._reading = not options.no_contributors, reading
        self.report = Report(used=flags_used_later(reading), scratch=scratch)

    def added_to(
        self, events: Sequence[Event], traffic: TrafficMatrix, zone: ZoneInfo
    ) -> list[Event]:
        files, servers = self.report.record_files, self.report.record_servers
        if not (self._is_wanted and (files or servers)):
            return list(events)
        from tmanom.causes.inquiry import Inquiry

        asked = {event.id: question_of(event, traffic.between, zone) for event in events}
        if not (questions := {key: question for key, question in asked.items() if question}):
            return list(events)
        found = dict(Inquiry(questions, files, servers, self._reading).causes())
        return [
            event.with_cause(own.text, own.contributors) if (own := found.get(event.id)) else event
            for event in events
        ]


@contextmanager
def open_causes(options: CauseOptions, reading: ReadOptions) -> Iterator[Causes]:
    """Records that came through a pipe are kept until it closes."""
    with ExitStack() as scratch:
        yield Causes(options, reading, scratch)
