"""The options by which `detect` and `monitor` use an operator's rules."""

from dataclasses import dataclass
from pathlib import Path

from tmanom.options import option


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """Rules."""

    rules: Path | None = option(
        None, "Your own rules: mute events, hold them back, or set their severity.", "FILE.toml"
    )
    show_muted: bool = option(False, "List muted events too, marked as such.")
