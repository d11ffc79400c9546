"""Deep CCA (Andrew, Arora, Bilmes, Livescu 2013) in numpy, trained from the linear solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tmanom.arrays import Floats
from tmanom.progress import track
from tmanom.subspace.cca import Cca, fit_cca, whiten

_BLOCKS, _HELD_OUT_EVERY = 20, 5  # whole blocks, since neighbouring rows nearly repeat each other
_MIN_ROWS = 100
_PATIENCE = 12  # iterations without a better held-out correlation
_MIN_STEP = 1e-3  # in mean held-out correlation
_MIN_LEAD = 0.02  # over the start; less is not worth the rows that training has not seen
_MIN_PENALTY = 1e-4  # keeps the outputs' covariance invertible when there is no ridge


@dataclass(frozen=True, eq=False)
class Network:
    """x -> [x, tanh(x hidden + bias)] readout: a tanh layer beside a linear path."""

    hidden: Floats  # inputs by units
    bias: Floats  # units
    readout: Floats  # inputs and units by outputs

    def features(self, inputs: Floats) -> Floats:
        return np.hstack([inputs, np.tanh(inputs @ self.hidden + self.bias)])

    def __call__(self, inputs: Floats) -> Floats:
        return self.features(inputs) @ self.readout


@dataclass(frozen=True, eq=False)
class Encoder:
    """A network behind the map that whitens its view."""

    mean: Floats
    whitener: Floats
    network: Network

    def __call__(self, view: Floats) -> Floats:
        return self.network((view - self.mean) @ self.whitener)


class DeepCca(Struct, frozen=True, eq=False, tag=True):
    first: Encoder
    second: Encoder
    cca: Cca  # of the two networks' outputs
    is_trained: bool  # if not, this is the linear solution

    @property
    def correlations(self) -> Floats:
        return self.cca.correlations

    def transform(self, first: Floats) -> Floats:
        """The first view's canonical variates, rows by components; white on the fitted rows."""
        return self.cca.transform(self.first(first))

    def transform_second(self, second: Floats) -> Floats:
        return self.cca.transform_second(self.second(second))


def fit_deep_cca(
    first: Floats,
    second: Floats,
    *,
    components: int,
    ridge: float,
    rank: int | None = None,
    units: int = 32,
    iterations: int = 60,
    seed: int = 0,
) -> DeepCca:
    """Fit at most `components` variates to paired finite rows in time order.

    `ridge` and `rank` are those of `fit_cca`. Unless training clearly improves the correlation
    of held-out rows, the result spans exactly the linear solution.
    """
    rng = np.random.default_rng(seed)
    means, whites, whiteners = zip(
        *(whiten(view, ridge, rank, seed) for view in (first, second)), strict=True
    )
    inputs = [white * (len(white) - 1) ** 0.5 for white in whites]
    # Whitening left each input short of unit variance by just its ridge.
    penalties = [
        np.r_[1 - np.square(white).sum(axis=0), np.full(units, ridge)].clip(_MIN_PENALTY)
        for white in whites
    ]
    blank = [_blank_network(rng, whitener, units) for whitener in whiteners]
    linear, trained = _linear_start(blank, inputs, penalties, components), None
    if len(first) >= _MIN_ROWS and linear[0].readout.size:
        trained = _train(blank, inputs, penalties, components, iterations)
    networks = trained or linear
    outputs = [network(view) for network, view in zip(networks, inputs, strict=True)]
    encoders = [Encoder(*parts) for parts in zip(means, whiteners, networks, strict=True)]
    return DeepCca(
        encoders[0], encoders[1], fit_cca(outputs[0], outputs[1], ridge=0), bool(trained)
    )


def total_correlation(
    networks: Sequence[Network], inputs: Sequence[Floats], penalties: Sequence[Floats]
) -> tuple[float, list[Network]]:
    """The nuclear norm of T = C11^(-1/2) C12 C22^(-1/2) over the outputs, and its gradient.

    Each Cii gains R' diag(penalty) R for its readout R, as in ridge CCA. With T = U D V',
    A = C11^(-1/2) U and B = C22^(-1/2) V, the derivative is A B' by C12 and -A D A' / 2 by C11.
    """
    features = [network.features(view) for network, view in zip(networks, inputs, strict=True)]
    outputs = [_centred(features[side] @ networks[side].readout) for side in (0, 1)]
    pulls = [penalties[side][:, None] * networks[side].readout for side in (0, 1)]
    values, weights = _canonical(outputs, [networks[s].readout.T @ pulls[s] for s in (0, 1)])
    gradients = []
    for own, other in ((0, 1), (1, 0)):
        dtype, width = inputs[own].dtype, inputs[own].shape[1]
        shared, alone = weights[other] @ weights[own].T, weights[own] * values @ weights[own].T
        by_output = (outputs[other] @ shared - outputs[own] @ alone) / (len(outputs[own]) - 1)
        by_output = by_output.astype(dtype)
        by_unit = by_output @ networks[own].readout[width:].T * (1 - features[own][:, width:] ** 2)
        by_readout = features[own].T @ by_output - pulls[own] @ alone
        gradients.append(Network(inputs[own].T @ by_unit, by_unit.sum(axis=0), by_readout))
    return float(values.sum()), gradients


def _centred(outputs: Floats) -> Floats:
    centred: Floats = outputs - outputs.mean(axis=0, dtype=np.float64)
    return centred


def _canonical(pair: Sequence[Floats], ridges: Sequence[Floats]) -> tuple[Floats, list[Floats]]:
    """D, and A with B, of two centred arrays whose covariances gain the matrices `ridges`."""
    freedom = max(len(pair[0]) - 1, 1)
    roots = []
    for view, ridge in zip(pair, ridges, strict=True):
        variances, axes = np.linalg.eigh(view.T @ view / freedom + ridge)
        roots.append(axes / np.sqrt(variances.clip(1e-12)))
    cross = roots[0].T @ (pair[0].T @ pair[1] / freedom) @ roots[1]
    left, values, right = np.linalg.svd(cross, full_matrices=False)
    return values, [roots[0] @ left, roots[1] @ right.T]


def _blank_network(rng: np.random.Generator, whitener: Floats, units: int) -> Network:
    """Random units that listen to each axis as loudly as it spoke before whitening."""
    spreads = 1 / np.linalg.norm(whitener.astype(np.float64), axis=0)
    hidden = rng.normal(size=(len(spreads), units)) * (spreads / np.linalg.norm(spreads))[:, None]
    bias = rng.normal(size=units)
    return Network(hidden.astype(whitener.dtype), bias.astype(whitener.dtype), np.empty(0))


def _linear_start(
    blank: Sequence[Network], inputs: Sequence[Floats], penalties: Sequence[Floats], components: int
) -> list[Network]:
    """Networks that compute ridge CCA, with nothing read from their tanh units yet."""
    ridges = [np.diag(penalties[side][: inputs[side].shape[1]]) for side in (0, 1)]
    _, weights = _canonical([_centred(view) for view in inputs], ridges)
    readouts = [
        np.pad(linear[:, :components], ((0, len(blank[0].bias)), (0, 0))) for linear in weights
    ]
    return [replace(blank[s], readout=readouts[s].astype(inputs[s].dtype)) for s in (0, 1)]


def _train(
    blank: Sequence[Network],
    inputs: Sequence[Floats],
    penalties: Sequence[Floats],
    components: int,
    iterations: int,
) -> list[Network] | None:
    """The full-batch L-BFGS iterate that is best on held-out rows, if it has a clear lead."""
    from scipy.optimize import OptimizeResult, minimize

    blocks = np.arange(len(inputs[0])) * _BLOCKS // len(inputs[0])
    held = blocks % _HELD_OUT_EVERY == _HELD_OUT_EVERY // 2
    training, held_out = ([view[rows] for view in inputs] for rows in (~held, held))
    start = _linear_start(blank, training, penalties, components)

    def loss(flat: Floats) -> tuple[float, NDArray[np.float64]]:
        value, gradients = total_correlation(unflatten(flat, start), training, penalties)
        return -value, -flatten(gradients)

    def score(networks: Sequence[Network]) -> float:
        outputs = [_centred(networks[side](held_out[side])) for side in (0, 1)]
        return float(_canonical(outputs, [np.zeros(1)] * 2)[0].mean())

    best: list[Network] | None = None
    best_score = linear_score = score(start)
    stale = 0
    ticks = track(range(iterations), "Training Deep CCA")

    def watch(intermediate_result: OptimizeResult) -> None:
        nonlocal best, best_score, stale
        next(ticks, None)
        networks = unflatten(intermediate_result.x, start)
        stale += 1
        if (latest := score(networks)) > best_score + _MIN_STEP:
            best, best_score, stale = networks, latest, 0
        if stale >= _PATIENCE:
            raise StopIteration

    minimize(
        loss,
        flatten(start),
        jac=True,
        method="L-BFGS-B",
        callback=watch,
        options={"maxiter": iterations},
    )
    list(ticks)  # takes the bar down
    return best if best_score > linear_score + _MIN_LEAD else None


def flatten(networks: Sequence[Network]) -> NDArray[np.float64]:
    return np.concatenate([array.ravel() for array in _arrays(networks)], dtype=np.float64)


def unflatten(flat: Floats, like: Sequence[Network]) -> list[Network]:
    arrays = _arrays(like)
    pieces = np.split(flat, list(accumulate(array.size for array in arrays[:-1])))
    shaped = [
        new.reshape(old.shape).astype(old.dtype) for new, old in zip(pieces, arrays, strict=True)
    ]
    return [Network(*shaped[:3]), Network(*shaped[3:])]


def _arrays(networks: Sequence[Network]) -> list[Floats]:
    return [
        array for network in networks for array in (network.hidden, network.bias, network.readout)
    ]
