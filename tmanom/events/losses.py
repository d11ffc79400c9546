"""Losses that open an event though no score has passed the limit. They have no trigger."""

from __future__ import annotations

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector.cause import Cause, Level
from tmanom.events.assignment import Assignment
from tmanom.events.attribution import network_jump
from tmanom.events.changes import place_of
from tmanom.events.event import Event
from tmanom.events.faults import least_silence
from tmanom.events.location import Location
from tmanom.events.open_event import OpenEvent
from tmanom.traffic.matrix import columns_of


def take_dark(assignment: Assignment, group: int) -> None:
    """A node has gone dark. No move explains that, unless it names the node."""
    now, groups = assignment.now, assignment.now.model.groups
    cause = _loss(
        assignment, "origin" if groups.is_origin(group) else "destination", groups.members(group)
    )
    moves = [each for each in assignment.events if each.location.scope == "move"]
    reference = assignment.explained.without(moves, assignment.recent)
    if 2 * assignment.explained.rest(cause, reference) > 1:
        found = network_jump(assignment.sudden(assignment.explained.reference(assignment.recent)))
        found = found or assignment.sudden(reference).found(
            place_of(cause, now), {-1: cause.columns}
        )
        if opened := assignment.place(cause, found):
            opened.backdate(now.end - least_silence(now.bins.traffic) * now.bins.step)


def take_lost_move(assignment: Assignment, move: OpenEvent) -> None:
    """What `move` brought is gone. The detector takes that for a return, and is silent."""
    cause = _loss(assignment, "flow", move.sides[-1].columns)
    changes = assignment.sudden(assignment.explained.reference(assignment.recent))
    if 2 * assignment.explained.rest(cause, changes.reference) > 1:
        lead = int(cause.columns[changes.change[cause.columns].argmin()])
        if opened := assignment.place(cause, network_jump(changes) or changes.place(lead, -1)):
            opened.backdate(assignment.now.start)


def take_sunk(assignment: Assignment, accepted: OpenEvent) -> None:
    """An accepted fall has become an outage, which opens in its place and with its normal."""
    assignment.events.remove(accepted)
    normal = assignment.explained.at_normal([accepted], assignment.recent)
    _outage(assignment, accepted.location, accepted.columns, normal).backdate(assignment.now.start)


def take_resumed(assignment: Assignment, event: Event) -> None:
    """Follow an outage again, from the rates that it has written down as expected."""
    assert event.location is not None
    flows = assignment.now.model.flows
    normal = np.zeros(len(flows) + 1)  # the last takes the flows that the model has forgotten
    normal[columns_of([each.flow for each in event.flows], flows)] = [
        each.expected_bps or 0 for each in event.flows
    ]
    own = np.flatnonzero([event.location.holds(flow) for flow in flows])
    if listed := normal[own].sum():
        normal *= (event.expected_bps or 0) / listed
        _outage(assignment, event.location, own, normal[:-1]).carry_on(event)


def _outage(assignment: Assignment, location: Location, columns: Ints, normal: Floats) -> OpenEvent:
    cause = _loss(assignment, "flow", columns)
    return assignment.begin(cause, assignment.sudden(normal).found(location, {-1: cause.columns}))


def _loss(assignment: Assignment, level: Level, columns: Ints) -> Cause:
    return Cause(
        level, columns[columns >= 0], False, "short", 0.0, assignment.recent, assignment.spread
    )
