"""Which measures to read, and the flags that say where each is."""

from dataclasses import replace
from typing import Any

from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.options import flag_name
from tmanom.traffic.measures import MEASURES, Measure

# The field of each measure's source. With _column or _query it names the measure's other fields.
FIELDS: dict[Measure, str] = {"packets": "packets", "flows": "flow_counts"}
_ENDINGS = ("", "_column", "_query")


def flag_of(measure: Measure, ending: str = "") -> str:
    return flag_name(FIELDS[measure] + ending)


def given(options: ReadOptions, measure: Measure, ending: str = "") -> Any:
    """The source of that measure, or its `_column` or `_query`; None if not given."""
    return getattr(options, FIELDS[measure] + ending)


def wanted(options: ReadOptions) -> list[Measure]:
    """The measures beside bits that --measures allows."""
    names = {name.strip().lower() for each in options.measures or () for name in each.split(",")}
    if unknown := names - {*MEASURES, "all"}:
        raise UsageError(
            f"--measures: {min(unknown)!r} is not a measure. Give all, or a list of "
            f"{', '.join(MEASURES)}."
        )
    return [each for each in FIELDS if not names or names & {each, "all"}]


def own_sources(options: ReadOptions) -> dict[Measure, list[Any]]:
    """The wanted measures that have sources of their own, and those sources."""
    found = {each: given(options, each) for each in wanted(options)}
    return {
        each: list(source) if isinstance(source, list | tuple) else [source]
        for each, source in found.items()
        if source is not None
    }


def beside_bits(options: ReadOptions) -> list[Measure]:
    """The measures to look for in the traffic's own sources."""
    return [each for each in wanted(options) if given(options, each) is None]


def settled_flags(options: ReadOptions) -> list[str]:
    """Those that the traffic's own readers need not use: the measure is elsewhere, or unwanted."""
    elsewhere = (FIELDS[each] for each in FIELDS if each not in beside_bits(options))
    return ["measures", *(field + ending for field in elsewhere for ending in _ENDINGS)]


def only_if_asked(options: ReadOptions) -> ReadOptions:
    """For a table that programs read: bits, and no measure that a flag does not name."""
    asked = [m for m in FIELDS if any(given(options, m, each) is not None for each in _ENDINGS)]
    return options if options.measures else replace(options, measures=["bits", *asked])
