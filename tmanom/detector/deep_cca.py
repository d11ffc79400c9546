"""`deep-cca`: the multi-view detector with a small network on each view."""

from tmanom.arrays import Floats
from tmanom.detector.multiview.method import MultiView
from tmanom.subspace.deep_cca import DeepCca, fit_deep_cca


def correlate(first: Floats, second: Floats, components: int, ridge: float) -> tuple[str, DeepCca]:
    deep = fit_deep_cca(first, second, components=components, ridge=ridge)
    return "deep-cca" if deep.is_trained else "cca", deep


DEEP_CCA = MultiView(correlate)
