"""Ask the finders what began in a bin."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Bools, Ints
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Comparison
from tmanom.events.event import Trigger
from tmanom.events.finders import crossings, failures, flows, links, moves
from tmanom.events.finders.crossings import Crossing
from tmanom.events.finders.keys import Keys
from tmanom.events.location import NETWORK, Location
from tmanom.events.memory import Spell
from tmanom.traffic.matrix import Flow

_CHANCE_FALL = 2.5  # a fall that is this many times smaller than the rise beside it is chance


class Suspect:
    """A series that the detector named, against its forecast and against the rates just before."""

    def __init__(self, now: Bin, cause: Cause, *, is_beside_event: bool) -> None:
        self.cause = cause
        self.slow = Comparison.of(now, cause.measure, cause.expected, cause.spread, is_sudden=False)
        self.sign = 1 if cause.rose and cause.level != "shift" else -1
        self.columns = cause.columns
        if cause.level == "shift":  # it is told from its fall, whose rise may be chance
            fall, rise = self.slow.gap[cause.columns[[0, -1]]]
            self.columns = cause.columns[:1]
            if rise > _CHANCE_FALL * -fall:
                self.sign, self.columns = 1, cause.columns[-1:]
        elif now.columns.network == "links":  # a node's routes may cross nearly all links
            votes = self.sign * (self.slow.gap / self.slow.noise)[cause.columns]
            self.columns = cause.columns[2 * votes > max(votes.max(), 0)]
        recent = now.recent(cause.measure)
        self.has_past = bool(len(self.columns)) and not np.isnan(recent).all()
        reference = np.where(np.isnan(recent), cause.expected, recent)
        self.step = Comparison.of(now, cause.measure, reference, cause.spread, is_sudden=True)
        step, whole = (seen.size(self.columns, self.sign) for seen in (self.step, self.slow))
        seen = self.step if step > now.limits.sudden_share * whole else self.slow
        is_doubtful = is_beside_event and cause.score < now.limits.sure_score
        self.seen = replace(seen, is_doubtful=is_doubtful)

    @property
    def has_changed(self) -> bool:
        return self.has_past and self.seen.size(self.columns, self.sign) > 0

    def is_rebound(self, spells: Sequence[Spell]) -> bool:
        return links.is_rebound(self.columns, self.sign, self.seen, spells)

    def change(self, causes: Sequence[Cause], down: Collection[Flow]) -> Change:
        if self.seen.now.columns.network == "links":
            change = links.on_links(self.columns, self.seen, down)
        else:
            alike = [cause for cause in causes if cause.measure == self.cause.measure]
            change = _of_flows(self.columns, self.sign, self.seen, self.step, alike)
        return _since(change, _first_bin(change)) if change.seen.is_sudden else change

    def trigger(self) -> Trigger:
        cause, columns = self.cause, self.seen.now.columns
        first, last = (columns.flows[column] for column in cause.columns[[0, -1]].tolist())
        places = {
            "flow": Location.between(*first)
            if columns.network == "links"
            else columns.place(int(cause.columns[0])),
            "shift": Location.move((Location.between(*first),), (Location.between(*last),)),
            "origin": Location.between(first.origin),
            "destination": Location.between(None, first.destination),
        }
        return Trigger(cause.level, cause.span, places.get(cause.level, NETWORK))


def _of_flows(
    columns: Ints, sign: int, seen: Comparison, step: Comparison, causes: Sequence[Cause]
) -> Change:
    change = flows.at_place(columns, sign, seen, causes)
    if change.location == NETWORK or seen.measure != "bits":
        return change
    return moves.as_move(change, step, causes)


def outage(now: Bin, dark: Ints, crossing: Crossing, spells: Sequence[Spell]) -> Change | None:
    """The change behind the `dark` columns of one node."""
    began = crossings.onset(now, dark, crossing.bounds, spells)
    seen = crossings.compared(now, began, dark, crossing.bounds)
    if seen.size(dark, -1) <= 0:
        return None
    change = _of_flows(dark, -1, seen, seen, ())
    if not seen.is_sudden and len(dark) < len(now.columns):  # over hours, anything may fit
        change = change.otherwise or change
    return _since(change, began)


def of_dark_links(
    now: Bin,
    dark: Ints,
    *,
    is_untold: Bools,
    crossing: Crossing,
    spells: Sequence[Spell],
    down: Collection[Flow],
) -> Iterator[Change]:
    """A failure, even of links whose fall is known; or else a fall that has lasted and is news."""
    is_network = len(dark) == len(now.columns)
    if not is_network:
        for failure in failures.failures(now, dark, down):
            down = {*down, *failure.location.links}
            yield failure
    dark = dark[is_untold[dark] & ~now.columns.mask(now.columns.of(down))[dark]]
    if crossing.bounds.bins == 1 or not len(dark):
        return
    began = crossings.onset(now, dark, crossing.bounds, spells)
    seen = crossings.compared(now, began, dark, crossing.bounds)
    if seen.size(dark, -1) > 0:
        fall = links.on_links(dark, seen, down) if is_network else links.of_dark(dark, seen)
        if fall is not None:
            yield _since(fall, began)


def _first_bin(change: Change) -> Bin:
    """Of a sudden change, which may have been flagged only in its second or third."""
    now, part, seen = change.seen.now, change.parts[0], change.seen
    before = now.history.between(now.start - max(now.limits.together, 2 * now.bins.step), now.start)
    gaps = part.sign * (before.sum(part.columns, seen.measure) - seen.reference[part.columns].sum())
    has_it = gaps > now.limits.onset_share * seen.size(part.columns, part.sign)
    return now.bins[now.row - int(np.cumprod(has_it[::-1]).sum())] if has_it[-1:].any() else now


def _since(change: Change, began: Bin) -> Change:
    return replace(
        change, began=began, otherwise=change.otherwise and _since(change.otherwise, began)
    )


def dark_sets(now: Bin, crossing: Crossing, keys: Keys) -> Iterator[Ints]:
    """The network first, since it explains the rest. Links that go dark together are one set."""
    members = [keys.members(key) for key in crossing.keys.tolist()]
    if now.columns.network != "links":
        yield from members
        return
    yield from (columns for columns in members if len(columns) > 1)
    if links_ := [columns for columns in members if len(columns) == 1]:
        yield np.concatenate(links_)
