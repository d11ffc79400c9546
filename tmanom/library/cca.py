"""Canonical correlation analysis of two views, linear and deep."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, overload

import numpy as np

from tmanom.arrays import Floats
from tmanom.errors import ArrayError
from tmanom.library.estimator import Estimator, checked_ridge, component_count, whole
from tmanom.library.tables import Array, Columns, Data, Table, check_paired
from tmanom.subspace.cca import Cca, fit_cca
from tmanom.subspace.deep_cca import DeepCca, fit_deep_cca


@dataclass(eq=False)
class _TwoViews(Estimator, ABC):
    n_components: int | None = None
    _: KW_ONLY
    ridge: float = 0.0
    rank: int | None = None
    random_state: int = 0

    @abstractmethod
    def _solve(self, first: Floats, second: Floats, **shared: Any) -> Cca | DeepCca: ...

    def fit(self, X: Data, y: Data) -> Self:
        """`X` and `y` are the two views: the same rows, each with columns of its own."""
        if y is None:
            raise ArrayError(f"{type(self).__name__} needs the second view as y.")
        (columns, first), (second_columns, second) = Columns.learn(X, "X"), Columns.learn(y, "y")
        check_paired(X, y)
        solution = self._solve(
            first,
            second,
            ridge=checked_ridge(self.ridge),
            rank=None if self.rank is None else whole(self.rank, "rank"),
            seed=whole(self.random_state, "random_state", 0),
        )
        self.n_components_ = component_count(self.n_components, len(solution.correlations))
        self.correlations_: Array = solution.correlations[: self.n_components_]
        self._solution, self._second_columns = solution, second_columns
        return self._fitted_on(columns)

    @overload
    def transform(self, X: Table) -> Table: ...
    @overload
    def transform(self, X: Table, y: Table) -> tuple[Table, Table]: ...
    def transform(self, X: Data, y: Data | None = None) -> Any:
        """The canonical variates of `X`, rows by components. With `y`, those of both views."""
        values = self._matched(X)
        first = self._components(X, self._solution.transform(values)[:, : self.n_components_])
        if y is None:
            return first
        second = self._solution.transform_second(self._second_columns.match(y, "y"))
        check_paired(X, y)
        return first, self._components(y, second[:, : self.n_components_])

    def fit_transform(self, X: Table, y: Table) -> tuple[Table, Table]:
        return self.fit(X, y).transform(X, y)

    def score(self, X: Table, y: Table) -> float:
        """The mean correlation of the paired variates. On unseen rows, it shows overfitting."""
        pairs = zip(*(np.asarray(variates).T for variates in self.transform(X, y)), strict=True)
        return float(np.mean([np.corrcoef(first, second)[0, 1] for first, second in pairs]))


@dataclass(eq=False)
class CCA(_TwoViews):
    """Maximise u' C12 v under u' (C11 + r1 I) u = v' (C22 + r2 I) v = 1.

    Each r is `ridge` times its view's mean column variance, so units change nothing. With `rank`,
    each view is first cut to that many principal axes: give one for thousands of columns.

    Fitted: `correlations_` (a ridge shrinks them), `n_components_`, and `x_weights_` and
    `y_weights_` (features by components).
    """

    def _solve(self, first: Floats, second: Floats, **shared: Any) -> Cca:
        return fit_cca(first, second, **shared)

    def fit(self, X: Data, y: Data) -> Self:
        super().fit(X, y)
        assert isinstance(self._solution, Cca)
        self.x_weights_: Array = self._solution.first_weights[:, : self.n_components_]
        self.y_weights_: Array = self._solution.second_weights[:, : self.n_components_]
        return self


@dataclass(eq=False)
class DeepCCA(_TwoViews):
    """CCA of two small networks' outputs (Andrew, Arora, Bilmes, Livescu 2013).

    Each network is a layer of `hidden_units` tanh units beside a linear path. Training starts from
    `CCA`, and is kept only if it clearly does better on held-out blocks of rows; it needs 100 rows.

    Fitted: `correlations_`, `n_components_`, and `is_trained_`: False for the linear solution.
    """

    n_components: int = 2
    _: KW_ONLY
    ridge: float = 0.01
    hidden_units: int = 32
    max_iter: int = 60

    def _solve(self, first: Floats, second: Floats, **shared: Any) -> DeepCca:
        return fit_deep_cca(
            first,
            second,
            components=whole(self.n_components, "n_components"),
            units=whole(self.hidden_units, "hidden_units"),
            iterations=whole(self.max_iter, "max_iter"),
            **shared,
        )

    def fit(self, X: Data, y: Data) -> Self:
        super().fit(X, y)
        assert isinstance(self._solution, DeepCca)
        self.is_trained_ = self._solution.is_trained
        return self
