"""The columns of a table that hold packets or flow counts."""

import re
from collections.abc import Sequence

from tmanom.ingest.parsing.units import counting, split_unit
from tmanom.traffic.measures import Measure

_ENDING = r"(?:[ _-]?(?:total|sum|count|counts|in|out|avg|rate))?(?: ?[(\[].{1,20}[)\]])?"
_RATE = r"(?:[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?|[ _](?:s|[kmg]?[pf]ps))?"
_OPENING = r"(?i)(?:(?:n|num|in|total|sum|rate)[ _-]?)?"
_HEADINGS: dict[Measure, str] = {
    "packets": rf"{_OPENING}(?:(?:packets?|i?pkts?){_RATE}|[kmg]?pps|[kmg]?p/s){_ENDING}",
    "flows": rf"{_OPENING}(?:(?:flows|flow[ _-]?(?:counts?|rate)){_RATE}|[kmg]?fps){_ENDING}",
}


def count_column(names: Sequence[str], among: Sequence[int], measure: Measure) -> int | None:
    """In a long table, the one column that is headed as that measure."""
    found = [each for each in among if re.fullmatch(_HEADINGS[measure], names[each])]
    return found[0] if len(found) == 1 else None


def count_series(names: Sequence[str], among: Sequence[int], measure: Measure) -> list[int]:
    """In a wide table, the columns that are headed such as `A->B (packets/s)`."""
    with counting(measure):
        units = ((each, split_unit(names[each])[1]) for each in among if names[each][-1:] in ")]sS")
        return [each for each, unit in units if unit and not unit.is_foreign]
