"""Rules, and what they make of an event. It is a pure step after the tracker."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import pandas as pd

from tmanom.detector.min_size import MinSize
from tmanom.events.event import FAULT_KINDS, LINK_KINDS, TRAFFIC_KINDS, Direction, Event, Severity
from tmanom.events.rules.places import Places
from tmanom.events.rules.schedule import Schedule
from tmanom.option_values import suggestion
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)

KINDS = (*TRAFFIC_KINDS, *LINK_KINDS, *FAULT_KINDS)
# Settings that can only make an event be heard. They apply wherever a rule touches the event;
# the others apply only if it contains the event, so that they never hide something larger.
_LOUD = (False, "critical", (0.0, 0.0), pd.Timedelta(0))


@dataclass(frozen=True, kw_only=True)
class Rule:
    """What it matches, then what it sets. None or empty matches anything, and sets nothing."""

    name: str
    places: Places | None = None
    kinds: tuple[str, ...] = ()
    directions: tuple[Direction, ...] = ()
    schedule: Schedule | None = None
    mute: bool | None = None
    min_size: MinSize | None = None
    min_duration: pd.Timedelta | None = None
    severity: Severity | None = None

    def matches(self, event: Event, step: pd.Timedelta, *, wholly: bool) -> bool:
        """Whether all of the event, or else any of it, lies in the rule's places and windows."""
        if event.kind not in (self.kinds or KINDS):
            return False
        if self.directions and event.direction not in self.directions:
            return False
        if self.places and not (self.places.contain if wholly else self.places.touch)(event):
            return False
        if self.schedule is None:
            return True
        inside = self.schedule.bins_inside(event.start, event.end, step)
        return bool(inside.all() if wholly else inside.any())


@dataclass(frozen=True)
class Rules:
    """Those of one file, in its order; `read_rules` makes them. With none, nothing changes."""

    rules: tuple[Rule, ...] = ()

    def apply(self, event: Event, step: pd.Timedelta) -> Event:
        """`event` with its `muted`, `severity` and `rule` set. `step` is the length of a bin.

        Each setting comes from the first rule that has it and matches. An event that is muted
        already, as by its label, stays so. A kind that the tracker does not make, such as a
        stale feed, is never touched.

        Pass an open event again whenever it has grown, as the tracker gives it (with its trace,
        and not as this returned it). It is judged as it stands, so it stops being muted once it
        reaches a least size or duration, outlasts its window or spreads beyond the rule's
        places: announce it then. One that has been announced should stay so until it closes,
        even if a change of kind or place mutes it.
        """

        def first(setting: str) -> tuple[str | None, Any]:
            for rule in self.rules:
                value = getattr(rule, setting)
                if value is not None and rule.matches(event, step, wholly=value not in _LOUD):
                    return rule.name, value
            return None, None

        (muter, mute), (sizer, size), (timer, duration), (rater, severity) = map(
            first, ("mute", "min_size", "min_duration", "severity")
        )
        hidden_by = (
            (mute and muter)
            or (size and _is_smaller(event, size) and sizer)
            or (duration and event.end - event.start < duration and timer)
        )
        return replace(
            event,
            muted=event.muted or bool(hidden_by),
            severity=severity or event.severity,
            rule=hidden_by or rater or muter or event.rule,
        )

    def warn_of_unmatched(self, flows: Sequence[Flow], *, are_links: bool = False) -> None:
        """Log a warning for each node, flow or link of a rule that the network lacks."""
        if are_links and self.rules:  # a flow may join any two of their nodes
            nodes = sorted({node for link in flows for node in link if "[" not in node})
            flows = [*flows, *(Flow(*pair) for pair in permutations(nodes, 2))]
        for rule in self.rules:
            for pattern in rule.places.patterns if rule.places else ():
                if pattern.holds_any(flows):
                    continue
                is_node = pattern.is_node
                names = {name for flow in flows for name in (flow if is_node else [str(flow)])}
                log.warning(
                    "Rule %r: %r matches no %s. %s",
                    *(rule.name, str(pattern), "node" if is_node else "flow"),
                    suggestion(str(pattern), sorted(names), "`tmanom inspect` shows the names."),
                )


def _is_smaller(event: Event, size: MinSize) -> bool:
    """A data fault is never too small: its size says nothing of what cannot be seen."""
    total = event.trace.total if event.trace else 0.0
    return event.kind not in FAULT_KINDS and event.size < size.least(event.measure, total)
