"""A trained classifier of events, and its file."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.classifier.features import (
    COUNTED,
    GROWING,
    UNSETTLED,
    VIEWS,
    Features,
    is_place,
    view_of,
)
from tmanom.classifier.options import Discriminant
from tmanom.errors import InputError
from tmanom.files import atomic_path
from tmanom.subspace.lda import Lda, fit_lda
from tmanom.subspace.mvda import fit_mvda

UNKNOWN = "unknown"
FORMAT, VERSION = "tmanom-classifier", 1
MAX_MODEL_BYTES = 8 << 20
_MAX_PLACES = 150  # flows and nodes that get a feature of their own
_DEGREES = 3  # of freedom, of the Student's t that gives a label's confidence
_MIN_CONFIDENCE = 0.5  # a label must be likelier than all the others together
_MAX_MISFIT = 0.75  # how far an event may lie outside the range of its label's examples
_ARRAYS = ("mean", "weights", "centres", "typical", "low", "high")


@dataclass(frozen=True, eq=False)
class Classifier:
    """Both methods end as one linear map into a space where the nearest label wins."""

    method: str
    zone: ZoneInfo  # of the hours that it learned
    labels: tuple[str, ...]
    features: tuple[str, ...]
    mean: Floats  # features
    weights: Floats  # features by components
    centres: Floats  # labels by components
    typical: Floats  # labels by features: the mean of each label's examples,
    low: Floats  # and the range in which more of them are likely to lie
    high: Floats

    def predict(self, features: Features, *, ongoing: bool = False) -> tuple[str, float | None]:
        """The likeliest label and its probability, or `unknown` and None."""
        if any(name in features and name not in self.features for name in COUNTED.values()):
            return UNKNOWN, None  # it has never seen an event in that measure
        rows = np.repeat(_table([features], self.features), len(self.labels), axis=0)
        if ongoing:  # each label gets the benefit of the doubt over what is still to come
            growing, unsettled = (np.isin(self.features, names) for names in (GROWING, UNSETTLED))
            rows = np.where(unsettled | growing & (rows < self.typical), self.typical, rows)
        distances = Lda(self.mean, self.weights, self.centres).distances(rows).diagonal()
        best = int(distances.argmin())
        # Student's t: events have heavy tails, and a Gaussian would be sure of every one.
        odds = (1 + distances / _DEGREES) ** (-(_DEGREES + len(self.labels) - 1) / 2)
        confidence = float(odds[best] / odds.sum())
        # The discriminants see only what parts the labels from each other, so an event unlike
        # any of them can still land on one. It must also resemble that label's examples.
        misfit = np.linalg.norm(rows[best] - rows[best].clip(self.low[best], self.high[best]))
        if confidence > _MIN_CONFIDENCE and misfit <= _MAX_MISFIT:
            return self.labels[best], round(confidence, 3)
        return UNKNOWN, None

    def record(self) -> dict[str, Any]:
        """The stored form."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "timezone": self.zone.key,
            "labels": list(self.labels),
            "features": list(self.features),
        } | {name: getattr(self, name).tolist() for name in _ARRAYS}

    def save(self, path: Path) -> None:
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(self.record(), allow_nan=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Classifier:
        try:
            with path.open("rb") as stream:
                stored = json.loads(stream.read(MAX_MODEL_BYTES))
            if stored["format"] != FORMAT:
                raise ValueError("another format")
            if stored["version"] != VERSION:
                raise InputError(
                    f"{path}: this tmanom reads models of version {VERSION}, and it has version "
                    f"{stored['version']}. Upgrade tmanom, or train the model again."
                )
            return cls._restored(stored)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path of --model.") from error
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"{path}: it is not a model, or it is damaged. "
                "Write one with `tmanom classify SOURCE --save FILE.json`."
            ) from error

    @classmethod
    def _restored(cls, stored: dict[str, Any]) -> Classifier:
        labels, features = (tuple(map(str, stored[name])) for name in ("labels", "features"))
        arrays = [np.array(stored[name], float) for name in _ARRAYS]
        count, width, depth = len(labels), len(features), arrays[1].shape[1]
        shapes = [(width,), (width, depth), (count, depth), *[(count, width)] * 3]
        if [array.shape for array in arrays] != shapes or not all(
            np.isfinite(array).all() for array in arrays
        ):
            raise ValueError("the arrays do not fit the labels and features")
        return cls(str(stored["method"]), ZoneInfo(stored["timezone"]), labels, features, *arrays)


def train(
    examples: Sequence[Features], labels: Sequence[str], method: Discriminant, zone: ZoneInfo
) -> Classifier:
    names, classes = np.unique(np.array(labels, object), return_inverse=True)
    features = _vocabulary(examples)
    data = _table(examples, features)
    groups = [data[classes == number] for number in range(len(names))]
    typical, low, high = (
        np.array([fold(group, axis=0) for group in groups]) for fold in (np.mean, np.min, np.max)
    )
    # n examples of an even spread fall short of each of its ends by 1 / (n - 1) of their range.
    slack = (high - low) / np.maximum(np.bincount(classes) - 1, 1)[:, None]
    # To miss a label's usual place counts against an event; to be at another one does not.
    high = np.where(list(map(is_place, features)), 1, high + slack)
    space = _discriminants(data, classes, features, method)
    return Classifier(
        method=method,
        zone=zone,
        labels=tuple(names),
        features=features,
        mean=space.mean,
        weights=space.weights,
        centres=space.centres,
        typical=typical,
        low=low - slack,
        high=high,
    )


def _discriminants(
    data: Floats, classes: Ints, features: Sequence[str], method: Discriminant
) -> Lda:
    ridge = 0.1 + 0.3 * len(features) / len(data)  # the fewer the examples, the more
    if method == "lda":
        return fit_lda(data, classes, ridge=ridge)
    owners = np.array(list(map(view_of, features)))
    mvda = fit_mvda([data[:, owners == view] for view in VIEWS], classes, ridge=ridge)
    return mvda.fused(len(VIEWS))


def _vocabulary(examples: Sequence[Features]) -> tuple[str, ...]:
    """Every measure, and the places that recur most; view by view."""
    uses = Counter(name for example in examples for name in example)
    places = [name for name, count in uses.most_common() if is_place(name) and count > 1]
    names = [name for name in uses if not is_place(name)] + places[:_MAX_PLACES]
    return tuple(sorted(names, key=lambda name: (VIEWS.index(view_of(name)), name)))


def _table(examples: Sequence[Features], features: Sequence[str]) -> Floats:
    return np.array([[example.get(name, 0.0) for name in features] for example in examples])
