"""The detector with one thing changed."""

from dataclasses import replace
from typing import Any

from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings


def with_options(settings: Settings, **changes: Any) -> Settings:
    """Only for options that are used as they are given, such as `method` or `limit`."""
    return replace(settings, options=replace(settings.options, **changes))


def with_limit(scored: Scored, limit: float) -> Scored:
    return replace(scored, model=replace(scored.model, limit=limit))
