"""Where each detection method is, by name. `method.method_named` gives the method itself."""

from tmanom.registry import Registry

METHODS: Registry[object] = Registry(
    {
        "cca": "tmanom.detector.cca:CCA",
        "pca": "tmanom.detector.pca:PCA",
        "deep-cca": "tmanom.detector.deep_cca:DEEP_CCA",
    }
)
