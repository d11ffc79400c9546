"""The options by which `detect` and `monitor` use a trained classifier."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmanom.options import option

Discriminant = Literal["lda", "mvda"]


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Labels."""

    model: Path | None = option(
        None, "Label each event by a model that `tmanom classify --save` wrote.", "FILE.json"
    )
    mute: list[str] | None = option(
        None, "Leave out the events that get this label. Needs --model. Repeatable.", "LABEL"
    )
