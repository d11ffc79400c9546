"""PCA with its Q statistic, and the limits of Q."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tmanom.errors import ArrayError, ParameterError
from tmanom.library.estimator import Estimator, component_count, whole
from tmanom.library.tables import Array, Columns, Data, Table, like, numbers
from tmanom.subspace.limits import FORMULAS, PowerSums, power_sums
from tmanom.subspace.pca import fit_pca, squared_residuals
from tmanom.subspace.svd import RANK_TOLERANCE

Formula = Literal["jackson-mudholkar", "box"]


@dataclass(eq=False)
class PCA(Estimator):
    """The subspace method of Lakhina, Crovella and Diot (2004), as `--method pca` runs it.

    Without `n_components`, it keeps the axes before the first on which a row lies beyond three
    standard deviations. `random_state` matters only above 600 rows and columns.

    Fitted: `components_` (components by features), `explained_variance_`, `mean_`, `n_components_`.
    """

    n_components: int | None = None
    _: KW_ONLY
    random_state: int = 0

    def fit(self, X: Data, y: object = None) -> Self:
        columns, values = Columns.learn(X, "X")
        asked = None if self.n_components is None else whole(self.n_components, "n_components")
        seed = whole(self.random_state, "random_state", 0)
        pca = fit_pca(values, components=asked or 1, seed=seed)
        count = component_count(asked or pca.three_sigma_components(), pca.axes.shape[1])
        self.n_components_ = count
        self.mean_: Array = pca.mean
        self.components_: Array = pca.axes[:, :count].T
        self.explained_variance_: Array = pca.variances[:count]
        self._residual_sums = pca.residual_sums(count)
        return self._fitted_on(columns)

    def transform(self, X: Table) -> Table:
        """Rows by components: each row's place in the normal subspace."""
        scores: Table = self._components(X, (self._matched(X) - self.mean_) @ self.components_.T)
        return scores

    def fit_transform(self, X: Table, y: object = None) -> Table:
        return self.fit(X).transform(X)

    def inverse_transform(self, X: Table) -> Table:
        """Rows by features, from the result of `transform`: the normal part of each row."""
        self._check_fitted()
        names = pd.Index([f"pca{place}" for place in range(self.n_components_)])
        scores = Columns(self.n_components_, names).match(X, "X")
        rows: Table = like(X, scores @ self.components_ + self.mean_, self._columns.names)
        return rows

    @overload
    def q(self, X: pd.DataFrame) -> pd.Series[float]: ...
    @overload
    def q(self, X: Array) -> Array: ...
    def q(self, X: Data) -> pd.Series[float] | Array:
        """The squared length of each row's residual outside the normal subspace."""
        q: Array = like(X, squared_residuals(self._matched(X), self.mean_, self.components_))
        return q

    def score(self, X: Data, y: object = None) -> float:
        """The rows' mean log-likelihood under probabilistic PCA (Tipping and Bishop 1999).

        Outside the normal subspace, each direction has the mean of the variances left out.
        """
        values, variances = self._matched(X), self.explained_variance_
        distances = (((values - self.mean_) @ self.components_.T) ** 2 / variances).sum(axis=1)
        log_volume = np.log(2 * np.pi * variances).sum()
        if others := self.n_features_in_ - self.n_components_:
            noise = max(self._residual_sums.first / others, RANK_TOLERANCE * variances[0])
            distances += squared_residuals(values, self.mean_, self.components_) / noise
            log_volume += others * np.log(2 * np.pi * noise)
        return float(-(distances.mean() + log_volume) / 2)

    def q_limit(self, confidence: float = 0.999, *, method: Formula = "jackson-mudholkar") -> float:
        """The function `q_limit` of the eigenvalues that this fit leaves out."""
        self._check_fitted()
        return _limit(self._residual_sums, confidence, method)


def q_limit(
    eigenvalues: ArrayLike, confidence: float = 0.999, *, method: Formula = "jackson-mudholkar"
) -> float:
    """The `confidence` quantile of Q, for Gaussian residuals whose covariance has `eigenvalues`.

    By the approximation of Jackson and Mudholkar (1979), or that of Box (1954).
    """
    try:
        column = pd.Series(eigenvalues).to_frame()
    except ValueError:
        raise ArrayError("eigenvalues must be a flat list or array.") from None
    values = numbers(column, "eigenvalues")[:, 0]
    # Rounding leaves the zero eigenvalues of a covariance a little to either side.
    if values.min() < -RANK_TOLERANCE * values.max():
        raise ArrayError("eigenvalues are variances, and cannot be negative.")
    return _limit(power_sums(values), confidence, method)


def _limit(sums: PowerSums, confidence: float, method: str) -> float:
    if method not in FORMULAS:
        raise ParameterError(f"method must be {' or '.join(FORMULAS)}, and is {method!r}.")
    if not isinstance(confidence, Real) or not 0.5 <= confidence < 1:
        raise ParameterError("confidence must be at least 0.5 and below 1, such as 0.999.")
    return FORMULAS[method](sums, confidence)
