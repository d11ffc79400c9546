"""The series of an interface whose link is not known.

Its far end is a node named `ROUTER[INTERFACE]`. So `r1->r1[eth0]` is what r1 sends on eth0, and
the series from or to `r1` are all that the router sends or receives.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from tmanom.traffic.matrix import Flow

Direction = Literal["in", "out"]


class Interface(NamedTuple):
    router: str
    name: str
    direction: Direction | None  # None if the source does not say

    @property
    def series(self) -> Flow:
        router = self.router.replace("->", "-").replace("[", "").replace("]", "")
        far = f"{router}[{self.name.replace('->', '-')}]"
        return Flow(
            router if self.direction == "out" else far, router if self.direction == "in" else far
        )

    @classmethod
    def of(cls, series: tuple[str, str]) -> Interface | None:
        """The interface that `series` is; None for a link."""
        far = max(series, key=len)
        router, _, name = far.partition("[")
        if not name.endswith("]") or min(series, key=len) not in (router, far):
            return None
        return cls(
            router, name[:-1], "out" if series[0] == router else "in" if router in series else None
        )

    def __str__(self) -> str:
        way = {"in": "into", "out": "out of", None: "on"}[self.direction]
        return f"{way} {self.router} {self.name}"


def in_words(link: tuple[str, str]) -> str:
    """`A->B`, or such as `out of r1 eth0`."""
    return str(Interface.of(link) or Flow(*link))
