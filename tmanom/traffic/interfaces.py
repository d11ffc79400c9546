"""The series of an interface whose link is not known.

Its far end is a node named `ROUTER[INTERFACE]`. So `r1->r1[eth0]` is what r1 sends on eth0, and
the series from or to `r1` are all that the router sends or receives.
"""

from __future__ import annotations

from typing import Literal, NamedTuple
from unicodedata import normalize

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
        near, far = sorted(series, key=len)
        router, _, name = far.partition("[")
        if not name.endswith("]"):
            return None
        if near == far:
            return cls(router, name[:-1], None)
        # Reading gives a router one spelling, but not within the name of its interface.
        if len({normalize("NFKC", name).casefold().rstrip(".") for name in (near, router)}) > 1:
            return None
        return cls(near, name[:-1], "out" if series[0] == near else "in")

    def __str__(self) -> str:
        return f"{self.router} {self.name}" + f" {self.direction}bound" * bool(self.direction)


def in_words(link: tuple[str, str]) -> str:
    """`A->B`, or such as `r1 eth0 outbound`."""
    return str(Interface.of(link) or Flow(*link))
