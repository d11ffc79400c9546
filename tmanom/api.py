"""The commands as functions. Each flag `--some-name` is the keyword `some_name`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from tmanom.detect.inputs import load
from tmanom.detect.options import DetectOptions
from tmanom.events.detection import Detection, detect_events
from tmanom.ingest.options import ReadOptions

Source: TypeAlias = pd.DataFrame | str | Path | Sequence[str | Path]


def detect(source: Source, *, since: str | datetime | None = None, **options: Any) -> Detection:
    traffic, settings, start = load(
        _listed(source), *_split(options, ReadOptions, DetectOptions), _text(since)
    )
    return detect_events(traffic, settings, start)


def _listed(source: Source) -> Sequence[pd.DataFrame | str | Path]:
    return [source] if isinstance(source, pd.DataFrame | str | Path) else source


def _text(time: str | datetime | None) -> str | None:
    return time.isoformat() if isinstance(time, datetime) else time


def _split(options: dict[str, Any], *groups: Any) -> list[Any]:
    return [g(**{f.name: options[f.name] for f in fields(g) if f.name in options}) for g in groups]
