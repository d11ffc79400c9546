"""Links that fail, or fall silent, together: grouped into routers and two-way links."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE


def reverse(link: Flow) -> Flow:
    return Flow(link.destination, link.origin)


def by_place(lost: Sequence[Flow], working: Collection[Flow]) -> list[Location]:
    """Each router that has lost several neighbours and has no `working` link, then each link."""
    places, left = [], list(lost)
    alive = {OUTSIDE, *(end for link in working for end in link)}
    while True:
        pairs = dict.fromkeys(tuple(sorted(link)) for link in left)
        ends = (end for pair in pairs if pair[0] != pair[1] for end in pair)
        neighbours = Counter(end for end in ends if end not in alive)
        if max(neighbours.values(), default=0) < 2:
            break
        ((node, _),) = neighbours.most_common(1)
        places.append(
            Location("router", node, node, links=tuple(each for each in left if node in each))
        )
        left = [each for each in left if node not in each]
    return places + [Location.on([each for each in left if {*each} == {*pair}]) for pair in pairs]
