"""Which measures to read, and the flags that say where each is."""

from dataclasses import replace
from typing import Any

from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.options import flag_name
from tmanom.traffic.measures import MEASURES, Measure

# The field of each measure's source. With _column or _query it names the measure's other fields.
FIELDS: dict[Measure, str] = {"packets": "packets", "flows": "flow_counts"}
ENDINGS = ("", "_column", "_query")


def flag_of(measure: Measure, ending: str = "") -> str:
    return flag_name(FIELDS[measure] + ending)


def given(options: ReadOptions, measure: Measure, ending: str = "") -> Any:
    """The source of that measure, or its `_column` or `_query`; None if not given."""
    return getattr(options, FIELDS[measure] + ending)


def wanted(options: ReadOptions) -> list[Measure]:
    """The measures beside bits that --measures allows."""
    names = {name.strip().lower() for text in options.measures or () for name in text.split(",")}
    if unknown := names - {*MEASURES, "all"}:
        raise UsageError(
            f"--measures: {min(unknown)!r} is not a measure. Give all, or a list of "
            f"{', '.join(MEASURES)}."
        )
    return [measure for measure in FIELDS if not names or names & {measure, "all"}]


def own_sources(options: ReadOptions) -> dict[Measure, list[Any]]:
    """The wanted measures that have sources of their own, and those sources."""
    return {
        measure: list(source) if isinstance(source, list | tuple) else [source]
        for measure in wanted(options)
        if (source := given(options, measure)) is not None
    }


def beside_bits(options: ReadOptions) -> list[Measure]:
    """The measures to look for in the traffic's own sources."""
    return [measure for measure in wanted(options) if given(options, measure) is None]


def only_if_asked(options: ReadOptions) -> ReadOptions:
    """For a table that programs read: bits, and no measure that a flag does not name."""
    asked = [m for m in FIELDS if any(given(options, m, end) is not None for end in ENDINGS)]
    return options if options.measures else replace(options, measures=["bits", *asked])
