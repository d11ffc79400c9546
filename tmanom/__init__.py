"""Find anomalies in a network's traffic matrix. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tmanom.errors import InputError, NotFittedError, TmanomError, UsageError

if TYPE_CHECKING:
    from tmanom.api import (
        Classification,
        Contributor,
        Culprit,
        Detection,
        Evaluation,
        Event,
        Sweep,
        classify,
        detect,
        evaluate,
        read,
        sweep_pcs,
        synth,
    )
    from tmanom.library.cca import CCA, DeepCCA
    from tmanom.library.discriminants import LDA, MvDA
    from tmanom.library.pca import PCA, q_limit
    from tmanom.library.views import SecondView

__all__ = [
    "CCA",
    "LDA",
    "PCA",
    "Classification",
    "Contributor",
    "Culprit",
    "DeepCCA",
    "Detection",
    "Evaluation",
    "Event",
    "InputError",
    "MvDA",
    "NotFittedError",
    "SecondView",
    "Sweep",
    "TmanomError",
    "UsageError",
    "classify",
    "detect",
    "evaluate",
    "q_limit",
    "read",
    "sweep_pcs",
    "synth",
]
_LIBRARY = {
    "CCA": "cca",
    "DeepCCA": "cca",
    "LDA": "discriminants",
    "MvDA": "discriminants",
    "PCA": "pca",
    "SecondView": "views",
    "q_limit": "pca",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load the API on first use, so that the command line starts without pandas."""
        if name not in __all__:
            raise AttributeError(f"module 'tmanom' has no attribute {name!r}")
        module = f"library.{_LIBRARY[name]}" if name in _LIBRARY else "api"
        return getattr(import_module(f"tmanom.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
