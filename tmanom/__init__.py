"""Find anomalies in a network's traffic matrix. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tmanom.errors import InputError, TmanomError, UsageError

if TYPE_CHECKING:
    from tmanom.api import (
        Classification,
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

__all__ = [
    "Classification",
    "Culprit",
    "Detection",
    "Evaluation",
    "Event",
    "InputError",
    "Sweep",
    "TmanomError",
    "UsageError",
    "classify",
    "detect",
    "evaluate",
    "read",
    "sweep_pcs",
    "synth",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Load the API on first use, so that the command line starts without pandas."""
        if name not in __all__:
            raise AttributeError(f"module 'tmanom' has no attribute {name!r}")
        return getattr(import_module("tmanom.api"), name)

    def __dir__() -> list[str]:
        return __all__
