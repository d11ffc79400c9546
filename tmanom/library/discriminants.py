"""Discriminant analysis, of one view and of several."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import Any, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tmanom.arrays import Floats, Ints
from tmanom.errors import ArrayError, ParameterError
from tmanom.library.estimator import Estimator, checked_ridge
from tmanom.library.tables import Array, Columns, Data, Table, check_paired, like
from tmanom.subspace.lda import Lda, fit_lda
from tmanom.subspace.mvda import fit_mvda


class _Probabilities(pd.DataFrame):
    """scikit-learn's scorers take a class's column as from an array, by `[:, 1]`."""

    def __getitem__(self, key: Any) -> Any:
        is_positional = isinstance(key, tuple) and isinstance(key[0], slice)
        return self.to_numpy()[key] if is_positional else super().__getitem__(key)


class _Discriminant(Estimator, ABC):
    """Both methods end as one linear map into a space where the nearest class wins."""

    @abstractmethod
    def _solve(self, values: Floats, classes: Ints, columns: Columns) -> Lda: ...

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """`y` has the class of each row: numbers or text."""
        columns, values = Columns.learn(X, "X")
        labels = _labels(X, y)
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise ArrayError("y holds continuous values. Give each row a class.")
        try:
            names, classes = np.unique(labels, return_inverse=True)
        except TypeError:
            raise ArrayError("y mixes text and numbers. Give labels of one type.") from None
        if len(names) < 2:
            raise ArrayError("y has only 1 class, and a fit needs at least 2.")
        self._space = self._solve(values, classes, columns)
        self.classes_: Array = names
        self.mean_: Array = self._space.mean
        self.scalings_: Array = self._space.weights
        return self._fitted_on(columns)

    def transform(self, X: Table) -> Table:
        """Rows by discriminants, of which there is at most one fewer than classes."""
        values = self._matched(X)
        scores: Table = self._components(X, self._space.transform(values))
        return scores

    def fit_transform(self, X: Table, y: ArrayLike) -> Table:
        return self.fit(X, y).transform(X)

    def predict_proba(self, X: Table) -> Table:
        """Rows by `classes_`, taking the classes as Gaussian and equally likely."""
        values = self._matched(X)
        found = like(X, self._space.probabilities(values), list(self.classes_))
        probabilities: Table = _Probabilities(found) if isinstance(found, pd.DataFrame) else found  # type: ignore[assignment]
        return probabilities

    @overload
    def predict(self, X: pd.DataFrame) -> pd.Series[Any]: ...
    @overload
    def predict(self, X: Array) -> Array: ...
    def predict(self, X: Data) -> pd.Series[Any] | Array:
        """Each row's nearest class."""
        values = self._matched(X)
        nearest: Array = like(X, self.classes_[self._space.distances(values).argmin(axis=1)])
        return nearest

    def score(self, X: Table, y: ArrayLike) -> float:
        """The share of rows that get their own class."""
        return float(np.mean(np.asarray(self.predict(X)) == _labels(X, y)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "classifier", True
        tags.classifier_tags = import_module("sklearn.utils").ClassifierTags()
        return tags


@dataclass(eq=False, kw_only=True)
class LDA(_Discriminant):
    """Fisher's discriminants: S_B w = lambda (S_W + r I) w.

    r is `ridge` times the mean feature variance. Give one where examples are few, and standardise
    features in different units first, or it mutes the small ones.

    Fitted: `classes_`, `mean_`, `scalings_` (features by discriminants).
    """

    ridge: float = 0.0

    def _solve(self, values: Floats, classes: Ints, columns: Columns) -> Lda:
        return fit_lda(values, classes, ridge=checked_ridge(self.ridge))


@dataclass(eq=False)
class MvDA(_Discriminant):
    """Multi-view discriminant analysis (Kan, Shan, Zhang, Lao, Chen 2016).

    The views stand side by side in `X`, and `views` lists the columns of each: names for a
    DataFrame, positions for an array. Each view gets a ridge of its own, as in `LDA`. A row is
    classified by the mean of its views' places in the common space.

    Fitted: as `LDA`.
    """

    views: Sequence[Sequence[Hashable]]
    _: KW_ONLY
    ridge: float = 0.0

    def _solve(self, values: Floats, classes: Ints, columns: Columns) -> Lda:
        groups = self._positions(columns)
        views = [values[:, group] for group in groups]
        self._mvda = fit_mvda(views, classes, ridge=checked_ridge(self.ridge))
        self._groups, space = groups, self._mvda.fused(len(groups))
        back = np.argsort(np.concatenate(groups))
        return Lda(space.mean[back], space.weights[back], space.centres)

    def transform_views(self, X: Table) -> list[Table]:
        """For each view, where it alone puts each row in the common space."""
        values = self._matched(X)
        places = self._mvda.project([values[:, group] for group in self._groups])
        return [self._components(X, place) for place in places]

    def _positions(self, columns: Columns) -> list[Array]:
        names = pd.RangeIndex(columns.count) if columns.names is None else columns.names
        try:
            groups = [names.get_indexer(pd.Index(list(view))) for view in self.views]
        except TypeError:
            groups = []
        listed = sorted(place for group in groups for place in group)
        if listed != list(range(columns.count)) or not all(map(len, groups)):
            raise ParameterError(
                "views must put each column of X in just one view: by name for a DataFrame, as in "
                "[['a', 'b'], ['c']], and by position for an array, as in [[0, 1], [2]]."
            )
        return groups


def _labels(X: Data, y: ArrayLike) -> Array:
    labels = np.asarray(y)
    if labels.ndim != 1:
        raise ArrayError(f"y must have one label a row, and its shape is {labels.shape}.")
    check_paired(X, y)
    if pd.isna(labels).any():
        raise ArrayError("y holds NaN. Drop the rows that have no label.")
    return labels
