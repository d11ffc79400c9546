"""The detection methods, by name."""

from tmanom.detector.cca import CCA
from tmanom.detector.deep_cca import DEEP_CCA
from tmanom.detector.method import Method
from tmanom.detector.pca import TextbookPca

METHODS: dict[str, Method] = {"cca": CCA, "pca": TextbookPca(), "deep-cca": DEEP_CCA}
