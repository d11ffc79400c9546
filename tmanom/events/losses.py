"""Losses that open an event though no score has passed the limit. They have no trigger."""

from __future__ import annotations

from tmanom.arrays import Ints
from tmanom.detector.cause import Cause, Level
from tmanom.events.assignment import Assignment
from tmanom.events.attribution import network_jump
from tmanom.events.changes import place_of
from tmanom.events.faults import least_silence
from tmanom.events.open_event import OpenEvent


def take_dark(assignment: Assignment, group: int) -> None:
    """A node has gone dark. No move explains that, unless it names the node."""
    now, groups = assignment.now, assignment.now.model.groups
    cause = _loss(
        assignment, "origin" if groups.is_origin(group) else "destination", groups.members(group)
    )
    place, since = place_of(cause, now), now.end - least_silence(now.bins.traffic) * now.bins.step
    for each in assignment.events:  # the score may pass the limit only now
        if (each.location, each.event.start, each.sides[0].sign) == (place, now.start, -1):
            each.start_at(since)
    moves = [each for each in assignment.events if each.location.scope == "move"]
    reference = assignment.explained.without(moves, assignment.recent)
    if 2 * assignment.explained.rest(cause, reference) > 1:
        found = network_jump(assignment.sudden(assignment.explained.reference(assignment.recent)))
        found = found or assignment.sudden(reference).found(place, {-1: cause.columns})
        if opened := assignment.place(cause, found):
            opened.backdate(since)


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
    cause = _loss(assignment, "flow", accepted.columns)
    found = assignment.sudden(normal).found(accepted.location, {-1: cause.columns})
    assignment.begin(cause, found).backdate(assignment.now.start)


def _loss(assignment: Assignment, level: Level, columns: Ints) -> Cause:
    return Cause(
        level, columns[columns >= 0], False, "short", 0.0, assignment.recent, assignment.spread
    )
