"""The network with an event's links marked, laid out for `topology.html` to draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from tmanom.arrays import Floats
from tmanom.events.event import Event
from tmanom.study.explanation.links import (
    State,
    change_of,
    is_link_flood,
    link_states,
    routed_changes,
)
from tmanom.traffic.interfaces import Interface, in_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE, Routing

# All lengths are in the drawing's pixels.
_SIZES = np.array([(520, 440), (1060, 800)])  # half a page, or a whole one if hops would be short
_MARGIN, _SHORT_HOP = np.array([56, 36]), 45
_HOP_RANGE = 62, 150  # a large network is cut to what the event needs, as far as this hop allows
_ASIDE, _NODE, _STUB = 4.5, 7, 40  # a marked link lies right of its line, and clear of its nodes
_LETTER, _BOLD, _LINE, _LONGEST_NAME = 7.6, 1.1, 14, 16
_SLIGHT, _MAX_BOLD = 0.15, 24  # a change is slight under this share of the largest, or this rank
_AROUND = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)])


class Mark(NamedTuple):
    name: str
    state: State
    x: float  # of its start
    y: float
    degrees: float
    length: float
    sign: tuple[float, float]  # where its state's sign stands
    is_slight: bool = False  # drawn thin and with no sign


class Node(NamedTuple):
    name: str
    x: float
    y: float
    is_named: bool  # by the event
    label: tuple[str, float, float] | None  # its text and its middle, if there is room


class Drawing(NamedTuple):
    lines: str  # an SVG path
    marks: list[Mark]
    nodes: list[Node]
    measured: str | None  # what rose or fell on the links; None of the flows' changes, routed
    is_part: bool
    is_wide: bool
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Topology:
    nodes: dict[str, int]
    pairs: list[tuple[int, int]]
    places: Floats
    routing: Routing | None

    @classmethod
    def of(cls, links: Sequence[Flow], routing: Routing | None) -> Topology | None:
        """None if no link is known to lead to another, as of bare interfaces or numbered links."""
        known = [*links, *(Flow(*link) for link in (routing.links if routing else ()))]
        ends = {_ends(link) for link in known}
        inside = [(a, b) for a, b in ends if a != b and OUTSIDE not in (a, b)]
        if not {a for a, _ in inside} & {b for _, b in inside}:
            return None
        names = sorted({node for pair in ends for node in pair} - {OUTSIDE})
        nodes = {name: number for number, name in enumerate(names)}
        pairs = sorted({(nodes[min(pair)], nodes[max(pair)]) for pair in inside})
        from tmanom.output.report.layout import layout  # scipy is slow to load

        return cls(nodes, pairs, layout(len(nodes), np.array(pairs)), routing)

    def drawn(self, event: Event) -> Drawing:
        states, changes = link_states(event), {load.link: change_of(load) for load in event.links}
        if not states and self.routing:
            changes = routed_changes(event, self.routing)
            states = {link: "rose" if change > 0 else "fell" for link, change in changes.items()}
        sizes = {k: abs(changes[k]) for k, state in states.items() if state in ("rose", "fell")}
        largest = sorted(sizes.values(), reverse=True)[:_MAX_BOLD] or [0]
        least = max(_SLIGHT * largest[0], largest[-1])
        slight = {link for link, size in sizes.items() if size < least and not is_link_flood(event)}
        ends = {link: _ends(link) for link in states}
        states = {k: v for k, v in states.items() if {*ends[k]} - {OUTSIDE} <= self.nodes.keys()}
        named = {*event.location.nodes}
        touched = named.union(*(ends[link] for link in states.keys() - slight))
        places, size = self._fitted([k for name, k in self.nodes.items() if name in touched])
        at = dict(zip(self.nodes, places, strict=True))
        marks = [
            self._mark(link, state, places)._replace(is_slight=link in slight)
            for link, state in states.items()
        ]
        shown = [name for name, place in at.items() if ((place > 0) & (place < size)).all()]
        shown.sort(key=lambda name: (name not in named, name not in touched))
        lines = places[self.pairs]
        labels = _labels({name: at[name] for name in shown}, named, marks, lines, size)
        return Drawing(
            "".join("M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*line.ravel()) for line in lines),
            marks,
            [Node(name, *_rounded(at[name]), name in named, labels.get(name)) for name in shown],
            (event.measure if is_link_flood(event) else "load") if event.links else None,
            len(shown) < len(at),
            size[0] > _SIZES[0, 0],
            *size.round().astype(int).tolist(),
        )

    def _fitted(self, touched: list[int]) -> tuple[Floats, Floats]:
        """The nodes in pixels, and the drawing's size."""
        low, high = _box(self.places)
        near, far = _box(self.places[touched] if touched else self.places)
        for most in _SIZES:
            room = most - 2 * _MARGIN
            whole, needed = ((room / (span + 1e-9)).min() for span in (high - low, far - near))
            if needed >= _SHORT_HOP or not touched:
                break
        scale = min(max(whole, min(needed, _HOP_RANGE[0])), _HOP_RANGE[1])
        seen = np.minimum(high - low, room / scale)
        corner = np.minimum(np.maximum((near + far - seen) / 2, low), high - seen)
        size = np.array([most[0], seen[1] * scale + 2 * _MARGIN[1]])
        return (self.places - corner - seen / 2) * scale + size / 2, size

    def _mark(self, link: Flow, state: State, places: Floats) -> Mark:
        source, target = (self.nodes.get(end) for end in _ends(link))
        if source is None or target is None or source == target:
            node = target if source is None else source
            assert node is not None
            ends = [places[node], places[node] + _STUB * self._outward(node, places)]
            start, end = ends[::-1] if source is None else ends
        else:
            start, end = places[source], places[target]
        length = float(np.hypot(*(end - start))) or 1.0
        along = (end - start) / length
        start = start + _NODE * along + _ASIDE * np.array([-along[1], along[0]])
        length = max(length - 2 * _NODE, _NODE)
        degrees = round(float(np.degrees(np.arctan2(along[1], along[0]))), 1)
        sign = _rounded(start + along * length * 0.3)  # clear of that of the way back
        return Mark(in_words(link), state, *_rounded(start), degrees, round(length), sign)

    def _outward(self, node: int, places: Floats) -> Floats:
        """The middle of the widest angle between a node's links."""
        others = [a + b - node for a, b in self.pairs if node in (a, b)]
        across, down = (places[others] - places[node]).T
        angles = np.sort(np.arctan2(down, across)) if others else np.zeros(1)
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        middle = (angles + gaps / 2)[gaps.argmax()]
        return np.array([np.cos(middle), np.sin(middle)])


def _ends(link: Flow) -> tuple[str, str]:
    """An interface whose neighbour is not known leads outside."""
    if (interface := Interface.of(link)) is None:
        return link
    ends = interface.router, OUTSIDE
    return ends[::-1] if interface.direction == "in" else ends


def _labels(
    at: Mapping[str, Floats], needed: set[str], marks: list[Mark], lines: Floats, size: Floats
) -> dict[str, tuple[str, float, float]]:
    """Each name in turn goes where it covers least. One that is not `needed` may be left out."""
    steps = np.linspace(0, 1, 9)[:, None, None]
    on_lines = (lines[:, 0] * steps + lines[:, 1] * (1 - steps)).reshape(-1, 2)
    # Boxes, each as its middle and half its size.
    points = np.array([*at.values(), *(mark.sign for mark in marks if not mark.is_slight)])
    taken = np.hstack([points, np.full_like(points, _NODE)])
    labels = {}
    for name, place in at.items():
        text = name if len(name) <= _LONGEST_NAME else f"{name[:8]}…{name[-7:]}"
        letters = sum(1 + (east_asian_width(char) in "WF") + char.isupper() / 4 for char in text)
        half = np.array([_LETTER * letters * (_BOLD if name in needed else 1), _LINE]) / 2
        middles = place + _AROUND * (half + _NODE + 1)
        covered = (np.abs(middles[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(2).sum(1)
        covered += ((middles < half) | (middles > size - half)).any(axis=1)
        crossed = (np.abs(middles[:, None] - on_lines) < half + _ASIDE).all(axis=2).sum(axis=1)
        best = int(np.lexsort((crossed, covered))[0])
        if name in needed or not covered[best]:
            labels[name] = text, *_rounded(middles[best])
            taken = np.vstack([taken, [*middles[best], *half]])
    return labels


def _box(places: Floats) -> tuple[Floats, Floats]:
    return places.min(axis=0), places.max(axis=0)


def _rounded(point: Floats) -> tuple[float, float]:
    return round(float(point[0])), round(float(point[1]))
