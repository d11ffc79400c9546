"""Fisher's linear discriminant analysis, regularised for few examples."""

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.subspace.svd import RANK_TOLERANCE, centre


@dataclass(frozen=True, eq=False)
class Lda:
    """A space in which each class has unit (regularised) variance about its centre."""

    mean: Floats  # features
    weights: Floats  # features by at most classes - 1
    centres: Floats  # a row a class, in the order of the sorted labels

    def transform(self, data: Floats) -> Floats:
        return (data - self.mean) @ self.weights

    def distances(self, data: Floats) -> Floats:
        """Squared distances, rows by classes; about chi-squared to a row's own class."""
        squares: Floats = np.square(self.transform(data)[:, None] - self.centres).sum(axis=2)
        return squares

    def probabilities(self, data: Floats) -> Floats:
        """Rows by classes, taking the classes as Gaussian and equally likely."""
        distances = self.distances(data)
        odds: Floats = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


def fit_lda(data: Floats, labels: Ints, *, ridge: float) -> Lda:
    """Solve S_B w = lambda (S_W + r I) w, with r = `ridge` times the mean feature variance.

    Features in different units should be standardised first, or the ridge mutes the small ones.
    """
    return fit_penalised_lda(data, labels, np.diag(ridge_of(data, ridge)))


def ridge_of(data: Floats, ridge: float) -> Floats:
    """Each feature's r. It follows the total variance, which one example a class still has."""
    return np.full(data.shape[1], ridge * np.square(centre(data)[1], dtype=np.float64).mean())


def fit_penalised_lda(data: Floats, labels: Ints, penalty: Floats) -> Lda:
    """LDA with the matrix `penalty` added to the covariance within classes."""
    mean, centred = centre(data.astype(np.float64))
    within, between, centres = class_scatter(centred, labels)
    covariance = within / max(len(data) - len(centres), 1) + penalty
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > RANK_TOLERANCE**2 * variances.max(initial=0)
    whitener = axes[:, kept] / np.sqrt(variances[kept])
    directions = np.linalg.eigh(whitener.T @ between @ whitener).eigenvectors
    weights = whitener @ directions[:, ::-1][:, : len(centres) - 1]
    return Lda(mean, weights, centres @ weights)


def class_scatter(data: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """S_W, S_B and the class means."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array([data[classes == number].mean(axis=0) for number in range(len(counts))])
    inside, apart = data - means[classes], means - data.mean(axis=0)
    return inside.T @ inside, apart.T * counts @ apart, means
