"""The detection methods, by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tmanom.registry import Registry

if TYPE_CHECKING:
    from tmanom.detector.method import Method

METHODS: Registry[Method] = Registry(
    {
        "cca": "tmanom.detector.cca:CCA",
        "pca": "tmanom.detector.pca:PCA",
        "deep-cca": "tmanom.detector.deep_cca:DEEP_CCA",
    }
)
