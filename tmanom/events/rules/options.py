"""The options by which `detect` and `monitor` use an operator's rules."""

from dataclasses import dataclass
from pathlib import Path

from tmanom.options import option


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """Rules."""

    watch: list[str] | None = option(
        None,
        "Also judge these nodes, flows, series or groups on their own scale. Repeatable.",
        "GLOB",
    )
    alarms_per_key: float = option(
        1.0, "The most alarms a month that each watched key should raise.", "RATE"
    )
    rules: Path | None = option(
        None,
        "Your own rules: mute events, set their severity, watch places or give thresholds.",
        "FILE.toml",
    )
    show_muted: bool = option(False, "List muted events too, marked as such.")
