"""`cca`: the multi-view detector on a linear subspace."""

from tmanom.arrays import Floats
from tmanom.detector.multiview.method import MultiView
from tmanom.subspace.cca import Cca, fit_cca


def correlate(first: Floats, second: Floats, components: int, ridge: float) -> tuple[str, Cca]:
    return "cca", fit_cca(first, second, ridge=ridge)


CCA = MultiView(correlate)
