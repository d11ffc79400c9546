"""Broken data, as opposed to odd traffic: columns that have lost their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, has_unknown
from tmanom.events.bins import Bin, Bins
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.finders.crossings import due_rows
from tmanom.events.finders.failures import by_place
from tmanom.events.location import Location
from tmanom.events.parameters import DAY
from tmanom.events.usual import held
from tmanom.traffic.routing import OUTSIDE

_STEADY_SHARE = 0.95  # of the day before; a column with fewer values is absent whenever it is idle


def silent_columns(bins: Bins) -> dict[int, Bools]:
    """By row, the columns without a value for longer than a missed poll, while others had one."""
    if not has_unknown(bins.stretch.cells("bits")):
        return {}
    length = bins.missed_poll
    stretch = bins.history.between(bins.start - length * bins.step, bins.stretch.traffic.end)
    lacks = np.zeros((length + len(bins), len(bins.columns)), np.float32)
    lacks[-len(stretch.clock) :] = (
        np.isnan(stretch.cells("bits")) & stretch.traffic.present[:, None]
    )
    has_lasted = held(lacks, length, 1)[length - 1 :] > 0
    return {row: has_lasted[row + 1] for row in due_rows(bins, has_lasted)}


def silences(now: Bin, is_silent: Bools, is_watched: Bools) -> Iterator[Change]:
    """An exporter or a router for each node that lacks all its values, then one for the rest."""
    negligible = now.bins.negligible()
    if now.columns.network == "links":
        negligible /= len(now.columns)
    if now.forecast()[0][is_silent].sum() < negligible and not (is_silent & is_watched).any():
        return
    began = _onset(now, is_silent)
    due = np.where(is_silent, _due_rates(now, began), 0)
    seen = Comparison(now, "bits", due, -due, np.zeros_like(due), is_sudden=True)
    find = _of_links if now.columns.network == "links" else _of_flows
    for kind, place, columns in find(now, due):
        if due[columns].sum() >= negligible or is_watched[columns].any():
            part = Part(place, -1, columns)
            yield Change(
                location=place, parts=(part,), seen=seen, began=began, kind=kind, is_given=True
            )


def _onset(now: Bin, is_silent: Bools) -> Bin:
    """The first bin after the last in which any of those columns had a value."""
    past = now.history.between(now.start - now.history.span, now.start)
    has_value = ~np.isnan(past.sum(np.flatnonzero(is_silent), "bits"))
    after = max(np.flatnonzero(has_value), default=-1) + 1
    first = after + int(np.append(past.traffic.present[after:], True).argmax())
    return now.bins[now.row - (len(has_value) - int(first))]


def _due_rates(now: Bin, began: Bin) -> Floats:
    """What each column would carry now; 0 for one that often has no value at this time."""
    day = now.history.between(began.start - DAY, began.start)
    cells = day.cells("bits")[day.traffic.present]
    if not len(cells):
        return np.zeros(len(now.columns))
    is_steady = (~np.isnan(cells)).mean(axis=0) >= _STEADY_SHARE
    leeway = now.limits.together
    by_habit = np.min([now.on_other_days(shift=shift) for shift in (-leeway, leeway)], axis=0)
    by_habit *= np.nan_to_num(np.fmax.reduce(cells)) > 0
    due: Floats = np.maximum(np.nan_to_num(began.recent()) * is_steady, by_habit)
    return due


def _of_flows(now: Bin, due: Floats) -> Iterator[tuple[str, Location, Ints]]:
    columns, groups, left = now.columns, now.columns.groups, due > 0
    is_heard = groups.sum((~np.isnan(now.observed())).astype(np.float32)) > 0
    lost, count = np.where(is_heard, 0, groups.sum(due)), len(columns.nodes)
    for node in np.flatnonzero(lost[:count]).tolist() if columns.network == "flows" else ():
        name = columns.nodes[node]
        is_gone = lost[count + node] > 0 and groups.sizes[count + node] > 1
        place = Location.router(name) if is_gone else Location.between(name)
        if (own := left & columns.at(place)).any():
            left &= ~own
            yield "retired-router" if is_gone else "silent-exporter", place, np.flatnonzero(own)
    if left.any():
        is_whole = (lost[count:] > 0)[columns.destinations] & (columns.network == "flows")
        order = np.flatnonzero(left)[np.argsort(-due[left], kind="stable")]
        lead, *others = dict.fromkeys(
            columns.node_place(count + int(columns.destinations[column]))
            if is_whole[column]
            else columns.place(column)
            for column in order.tolist()
        )
        yield "missing-values", replace(lead, also=tuple(others)), np.flatnonzero(left)


def _of_links(now: Bin, due: Floats) -> Iterator[tuple[str, Location, Ints]]:
    columns, order = now.columns, np.argsort(-due, kind="stable")
    lost = list(columns.named(order[due[order] > 0]))
    heard = columns.named(np.flatnonzero(~np.isnan(now.observed())))
    places = []
    # A router may be polled for what it sends, or for what it receives, and its peers for the rest.
    for end in (0, 1):
        speaking = {OUTSIDE, *(link[end] for link in heard)}
        for node in dict.fromkeys(link[end] for link in lost if link[end] not in speaking):
            if sum(link[end] == node for link in lost) > 1:
                own = tuple(link for link in lost if node in link)
                places.append(Location("router", node, node, links=own))
                lost = [link for link in lost if node not in link]
    for place in [*places, by_place(lost, heard)] if lost else places:
        yield f"silent-{place.scope}", place, columns.of(place.links)
