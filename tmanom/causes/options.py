"""The option that turns the search for causes off."""

from dataclasses import dataclass

from tmanom.options import option


@dataclass(frozen=True, kw_only=True)
class CauseOptions:
    """Flow records."""

    no_contributors: bool = option(
        False, "Do not look in the records for the addresses and ports behind an event."
    )
