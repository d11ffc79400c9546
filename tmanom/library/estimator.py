"""What scikit-learn asks of an estimator, without depending on it."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Self

from tmanom.arrays import Floats
from tmanom.errors import ArrayError, NotFittedError, ParameterError
from tmanom.library.tables import Array, Columns, Data, like
from tmanom.option_values import suggestion


@dataclass(eq=False)
class Estimator:
    """Its fields are its parameters. They are kept as given, and checked by `fit`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params.keys() - known:
            hint = suggestion(name, known, f"It has {', '.join(known)}.")
            raise ParameterError(f"{type(self).__name__} has no parameter {name!r}. {hint}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is there to import."""
        tags = import_module("sklearn.utils")
        return tags.Tags(
            estimator_type=None,
            target_tags=tags.TargetTags(required=False),
            transformer_tags=tags.TransformerTags(),
        )

    def _fitted_on(self, columns: Columns) -> Self:
        """The last step of a fit."""
        self._columns = columns
        self.n_features_in_ = columns.count
        vars(self).pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_: Array = columns.names.to_numpy(object)
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet. Call fit first.")

    def _matched(self, X: Data) -> Floats:
        self._check_fitted()
        return self._columns.match(X, "X")

    def _components(self, data: Any, values: Array) -> Any:
        """`values` as `data` came; a DataFrame's columns are named like pca0, pca1."""
        name = type(self).__name__.lower()
        return like(data, values, [f"{name}{place}" for place in range(values.shape[1])])


def whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ParameterError(f"{name} must be a whole number, {least} or more, and is {value!r}.")
    return int(value)


def checked_ridge(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ParameterError(f"ridge must be a number, 0 or more, and is {value!r}.")
    return float(value)


def component_count(asked: Any, available: int) -> int:
    """`asked`, or all for None. Too many is an error, so that no result is silently narrower."""
    count = available if asked is None else whole(asked, "n_components")
    if not available:
        raise ArrayError("the data has no component, since nothing in it varies.")
    if count > available:
        raise ArrayError(f"n_components is {count}, and this data has only {available}. Lower it.")
    return count
