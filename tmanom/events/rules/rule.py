"""Rules, and what they make of an event. It is a pure step after the tracker."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd

from tmanom.detector.min_size import MinSize
from tmanom.events.event import FAULT_KINDS, LINK_KINDS, TRAFFIC_KINDS, Direction, Event, Severity
from tmanom.events.rules.places import Pattern, Places
from tmanom.events.rules.schedule import Schedule
from tmanom.option_values import suggestion
from tmanom.traffic.matrix import Flow, Network

log = logging.getLogger(__name__)

KINDS = (*TRAFFIC_KINDS, *LINK_KINDS, *FAULT_KINDS)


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
    watch: bool = False  # each of its places is also judged against its own history
    above: MinSize | None = None  # rates that open an event when one of its places passes them
    below: MinSize | None = None

    def matches(self, event: Event, step: pd.Timedelta, *, wholly: bool) -> bool:
        """Whether all of the event, or else any of it, lies in the rule's places and windows."""
        if not self.fits(event, wholly=wholly):
            return False
        if self.schedule is None:
            return True
        inside = self.schedule.bins_inside(event.start, event.end, step)
        return bool(inside.all() if wholly else inside.any())

    def fits(self, event: Event, *, wholly: bool) -> bool:
        """As `matches`, at whatever time."""
        if event.kind not in (self.kinds or KINDS):
            return False
        if self.directions and event.direction not in self.directions:
            return False
        return not self.places or (self.places.contain if wholly else self.places.touch)(event)


@dataclass(frozen=True)
class Rules:
    """Those of one file, in its order; `read_rules` makes them. With none, nothing changes."""

    rules: tuple[Rule, ...] = ()
    groups: Mapping[str, tuple[Pattern, ...]] = field(default_factory=dict)
    alarms_per_key: float = 1.0  # a month, for each watched key
    silences: tuple[Rule, ...] = ()  # of the monitor

    def apply(self, event: Event, step: pd.Timedelta) -> Event:
        """`event` with its `muted`, `severity` and `rule` set. `step` is the length of a bin.

        Each setting comes from the first rule that has it and matches. An event that is muted
        already, as by its label, stays so. A stale feed is never touched.

        Pass an open event again whenever it has grown, as the engine gives it. It is judged as it
        stands, so it stops being muted once it reaches a least size or duration, outlasts its
        window or spreads beyond the rule's places.
        """
        return self._silenced(self._ruled(event, step), step)

    def _silenced(self, event: Event, step: pd.Timedelta) -> Event:
        """A silence holds an event whose last bin is in it, and mutes one that lay wholly in it.

        Silences that follow one another count as one.
        """
        fitting = [silence for silence in self.silences if silence.fits(event, wholly=True)]
        inside = np.array(
            [
                silence.schedule.bins_inside(event.start, event.end, step)
                for silence in fitting
                if silence.schedule
            ]
        )
        if not fitting or not inside[:, -1].any():
            return event
        name = fitting[int(inside[:, -1].argmax())].name
        return replace(event, rule=name, muted=event.muted or bool(inside.any(axis=0).all()))

    def _ruled(self, event: Event, step: pd.Timedelta) -> Event:
        muter, sizer, timer, rater = (
            self._first(setting, event, step)
            for setting in ("mute", "min_size", "min_duration", "severity")
        )
        hidden_by = None
        if muter and muter.mute:
            hidden_by = muter
        elif sizer and _is_smaller(event, sizer):
            hidden_by = sizer
        elif timer and timer.min_duration and event.end - event.start < timer.min_duration:
            hidden_by = timer
        if (named := hidden_by or rater or muter) is None:
            return event
        event = replace(event, muted=event.muted or hidden_by is not None, rule=named.name)
        return with_severity(event, rater.severity) if rater and rater.severity else event

    def _first(self, setting: str, event: Event, step: pd.Timedelta) -> Rule | None:
        for rule in self.rules:
            value = getattr(rule, setting)
            if value is not None and rule.matches(event, step, wholly=not _is_loud(value)):
                return rule
        return None

    def warn_of_unmatched(self, flows: Sequence[Flow], network: Network) -> None:
        """Log a warning for each node, flow or link of a rule that the network lacks."""
        if network == "links" and self.rules:  # a flow may join any two of their nodes
            nodes = sorted({node for link in flows for node in link if "[" not in node})
            flows = [*flows, *(Flow(*pair) for pair in permutations(nodes, 2))]
        for rule in self.rules:
            for pattern in rule.places.patterns if rule.places else ():
                if pattern.holds_any(flows):
                    continue
                names, noun = (
                    {str(flow) for flow in flows},
                    "series" if network == "series" else "flow",
                )
                if pattern.is_node and network != "series":
                    names, noun = {node for flow in flows for node in flow}, "node"
                hint = suggestion(str(pattern), sorted(names), "`tmanom inspect` shows the names.")
                whose = f"Rule {rule.name!r}: " if rule.name else ""
                log.warning("%s%r matches no %s. %s", whose, str(pattern), noun, hint)


NO_RULES = Rules()


def with_severity(event: Event, severity: Severity) -> Event:
    """For all of its life."""
    if severity == "warning":
        return replace(event, severity=severity, critical_start=None, critical_end=None)
    end = None if event.ongoing else event.end
    return replace(event, severity=severity, critical_start=event.start, critical_end=end)


def _is_loud(setting: object) -> bool:
    """Whether it can only make an event be heard.

    Such a setting applies wherever a rule touches the event. Any other applies only if the rule
    contains the event, so that it never hides something larger.
    """
    return setting == "critical" or not setting


def _is_smaller(event: Event, rule: Rule) -> bool:
    """A data fault is never too small, and a dark node only for a rule that names it."""
    if event.is_fault or (event.is_outage and not rule.places) or not rule.min_size:
        return False
    return event.size < rule.min_size.least(event.measure, event.total)
