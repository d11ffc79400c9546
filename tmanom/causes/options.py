"""The options about causes."""

from dataclasses import dataclass
from typing import Literal

from tmanom.options import option

Speaker = Literal["exabgp", "gobgp"]  # the BGP programs for which a Flowspec rule is written


@dataclass(frozen=True, kw_only=True)
class CauseOptions:
    """Flow records."""

    no_contributors: bool = option(
        False, "Do not look in the records for the addresses and ports behind an event."
    )
