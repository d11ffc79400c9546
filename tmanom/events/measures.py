"""Follow events in each measure that is scored."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector import tuning
from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings
from tmanom.events.event import Event
from tmanom.events.flood import as_at_peak, with_bits
from tmanom.events.plainest import PlainestMeasure
from tmanom.events.tracker import EventTracker
from tmanom.traffic.measures import Measure

if TYPE_CHECKING:
    from tmanom.events.beside.check import LinkCheck


@dataclass(eq=False)
class MeasureTrackers:
    """Plain data, so it can be stored. How the bins are split over calls changes nothing."""

    bits: EventTracker = field(default_factory=EventTracker)
    others: dict[Measure, EventTracker] = field(default_factory=dict)
    plainest: PlainestMeasure = field(default_factory=PlainestMeasure)
    restated: dict[str, Event] = field(default_factory=dict)  # the others' open events, by id
    links: LinkCheck | None = None  # the monitor's, with --link-loads

    def open_events(self) -> list[Event]:
        return self.bits.open_events() + list(self.restated.values())

    def accept(self, event_id: str) -> Event | None:
        """Take an open event as the new normal. Return it closed, or None if none has that id."""
        if self.links and (unrecorded := self.links.watch.accept(event_id)):
            return unrecorded
        if (restated := self.restated.pop(event_id, None)) is None:
            return self.bits.accept(event_id)
        closed = self.others[restated.measure].accept(_own_id(restated))
        return closed and as_at_peak(closed, restated)

    def update(self, scored: Scored, settings: Settings) -> tuple[Bools, list[Event]]:
        """Take in the next bins. Return their flags, and the events that closed."""
        views, repeated = self.plainest.split(scored, settings)
        flags, closed = self.bits.update(views.pop("bits"), settings)
        for measure, view in views.items():
            tracker = self.others.setdefault(measure, EventTracker())
            own_flags, ended = tracker.update(view, settings)
            flags |= own_flags
            closed += [self._restate(each, measure, scored) for each in _rises(ended)]
            self.restated = {
                name: each for name, each in self.restated.items() if each.measure != measure
            } | {
                event.id: event
                for event in [
                    self._restate(each, measure, scored) for each in _rises(tracker.open_events())
                ]
            }
        # An event cannot be seen to recover once its measure is no longer reported.
        unseen = scored.traffic.end - pd.Timedelta(hours=tuning.ACCEPT_AFTER)
        lapsed = [name for name, each in self.restated.items() if each.end < unseen]
        return flags | repeated, closed + [each for name in lapsed if (each := self.accept(name))]

    def _restate(self, event: Event, measure: Measure, scored: Scored) -> Event:
        name = f"{event.id}-{measure}"
        if event.peak_time < scored.traffic.start:
            return as_at_peak(event, self.restated[name])
        return replace(with_bits(event, measure, scored), id=name)


def _rises(events: list[Event]) -> list[Event]:
    """Traffic that falls or moves is told in bits."""
    return [each for each in events if each.direction == "up"]


def _own_id(event: Event) -> str:
    return event.id.removesuffix(f"-{event.measure}")
