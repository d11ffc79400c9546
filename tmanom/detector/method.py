"""What a detection method offers. Nothing outside a method asks which one it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, cast
from zoneinfo import ZoneInfo

from tmanom.arrays import Floats
from tmanom.detector.cause import Cause
from tmanom.detector.methods import METHODS
from tmanom.detector.options import DetectOptions
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure


class Scores(Protocol):
    """Consecutive bins, judged. Rates are for the scorer's flows."""

    @property
    def q(self) -> Floats: ...

    def expected(self, rows: slice, measure: Measure) -> tuple[Floats, Floats]:
        """Each cell's expected rate, and its noise."""

    def causes(self, row: int, limit: float) -> list[Cause]:
        """The series that stand out in a bin, strongest first."""


class Scorer(Protocol):
    """What a method has learned, and what it remembers of the last bins. Plain data."""

    @property
    def method(self) -> str:
        """The one that really ran."""

    @property
    def view(self) -> str | None: ...

    @property
    def components(self) -> int: ...

    @property
    def measures(self) -> tuple[Measure, ...]:
        """Those that it scores, bits first."""

    def with_flows(self, known: tuple[Flow, ...], wider: tuple[Flow, ...]) -> Scorer:
        """The same for more flows; the new ones are expected idle."""

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> tuple[Scores, Scorer]:
        """Judge the next bins, and return the scorer that has seen them."""


class Fit(NamedTuple):
    scorer: Scorer
    limit: Callable[[DetectOptions], float]
    scores: Callable[[int], Scores]  # of the history itself, from a row on


class Method(Protocol):
    @property
    def scorer_type(self) -> type[Scorer]:
        """A typed record, by which msgspec checks a stored one."""

    @property
    def has_views(self) -> bool: ...

    @property
    def follows_time(self) -> bool:
        """Whether bins are taken in order. If not, a review fits a whole file at once."""

    def fit(
        self,
        history: TrafficMatrix,
        settings: Settings,
        counts: Sequence[int | None],
        routes: Routes | None,
    ) -> Iterator[Callable[[], Fit]]:
        """Decompose once, and give what finishes the fit for each count (None: the data's)."""

    def warnings(self, traffic: TrafficMatrix) -> Iterator[str]:
        """Why the method may not suit this traffic."""

    def spectrum(
        self, history: TrafficMatrix, settings: Settings, length: int
    ) -> dict[str, Floats]:
        """Named figures of each component."""

    def loadings(self, history: TrafficMatrix, settings: Settings, count: int) -> Floats:
        """Components by flows: a basis of the normal subspace."""


def method_named(name: str) -> Method:
    return cast(Method, METHODS[name])
