"""Cells of text as numbers: either decimal mark, grouped thousands, units such as `1.2 Gb/s`."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmanom.arrays import Bools, Floats, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.options import DecimalMark
from tmanom.ingest.parsing.cells import parse_good_cells, place, require
from tmanom.ingest.parsing.units import Unit, find_unit
from tmanom.traffic.measures import Measure

MISSING = "(?i)^(?:[-\u2013\u2014?]?|#?n/?a|-?nan|null|none|undefined|no data|\\\\n)$"
_SPACES = " '\u2019\xa0\u202f"
_EXPONENT, _INFINITY = r"(?:[eE][+-]?\d+)?", "(?i:inf(?:inity)?)"
_CELL = rf"^(?P<number>[+-]?(?:[\d.,][\d.,{_SPACES}]*{_EXPONENT}|{_INFINITY}))\s*(?P<unit>.*)$"


def _number_pattern(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{2,3}})*[{group}{_SPACES}]\d{{3}}"
    return rf"^[+-]?(?:(?:\d*|{grouped})(?:[{point}]\d*)?{_EXPONENT}|{_INFINITY})$"


_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_NOT_A_NUMBER = "is not a number. Correct it, or leave it empty if it is missing."
_FIRST_LOOK = 32  # cells, which nearly always settle the decimal mark
_MIN_GROUPED = 8  # cells; fewer may all have three decimals by chance
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_EMPTY = pa.scalar("", pa.large_string())


def parse_numbers(table: pd.DataFrame, context: Context) -> tuple[Floats, Unit | None]:
    """The cells of `table` as floats, NaN where missing, and the unit that they state, if any."""
    kinds = set(table.dtypes)
    if all(kind.kind in "fiu" for kind in kinds):
        is_single = kinds == {np.dtype(np.float32)}
        return table.to_numpy(np.float32 if is_single else float, na_value=np.nan), None

    def locate(position: int) -> str:
        column, row = divmod(position, len(table))
        return f"{place(table, row)}, column {table.columns[column]}"

    cells = pa.array(pd.concat([column.astype("str") for _, column in table.items()]))
    values, unit = parse_cells(cells, table.attrs.get("separator", ","), locate, context)
    return values.reshape(table.shape[::-1]).T, unit


def parse_cells(
    cells: Any, separator: str, locate: Callable[[int], str], context: Context
) -> tuple[Floats, Unit | None]:
    """As `parse_numbers`, for an Arrow array of text. `locate` gives a cell's line and column."""

    def parse(good: Bools) -> tuple[Floats, Unit | None]:
        return _parse(cells if good.all() else cells.filter(good), separator, context)

    def describe(bad: Ints) -> tuple[str, object, int]:
        return locate(int(bad[0])), cells[int(bad[0])].as_py(), len(bad)

    (values, unit), good = parse_good_cells(len(cells), parse, describe, context)
    if good.all():
        return values, unit
    padded = np.full(len(cells), np.nan)
    padded[good] = values
    return padded, unit


def _parse(cells: Any, separator: str, context: Context) -> tuple[Floats, Unit | None]:
    decimal = context.options.decimal
    values = None if decimal == "comma" else _plain_floats(cells)
    if values is not None and (decimal or not _may_group_thousands(cells)):
        return values, None
    cells = pc.utf8_trim_whitespace(cells)
    cells = _only(pc.invert(pc.match_substring_regex(cells, MISSING)), cells)
    parts = pc.extract_regex(cells, _CELL)
    numbers = pc.utf8_rtrim(pc.struct_field(parts, "number"), _SPACES)
    has_digits = pc.match_substring_regex(numbers, r"(?i)^\W*(\d|inf)").fill_null(False)
    _require(pc.or_(pc.is_null(cells), has_digits), _NOT_A_NUMBER)
    codes, units = _units(pc.struct_field(parts, "unit"), context.measure)
    mark = decimal or _decimal_mark(numbers, separator, context)
    _require(
        pc.match_substring_regex(numbers, _PATTERNS[mark]),
        f"is not a number with a decimal {mark}. Correct it, or give --decimal.",
    )
    grouping = "," if mark == "point" else "."
    plain = pc.replace_substring_regex(numbers, f"[{grouping}{_SPACES}]", "")
    return _in_one_unit(_floats(pc.replace_substring(plain, ",", ".")), codes, units)


def _plain_floats(cells: Any) -> Floats | None:
    """The numbers, if a program could have written them all."""
    try:
        return _floats(_only(pc.not_equal(cells, _EMPTY), cells))
    except pa.ArrowInvalid:
        return None


def _may_group_thousands(cells: Any) -> bool:
    """Whether these plain numbers have dots, and each dot could be one that groups thousands."""
    first = [cell for cell in cells[:_FIRST_LOOK].to_pylist() if "." in (cell or "")]
    first = first or cells.filter(pc.match_substring(cells, "."))[:_FIRST_LOOK].to_pylist()
    return bool(first) and all(map(_GROUPED.fullmatch, first))


def _only(kept: Any, cells: Any) -> Any:
    """The other cells become null. Arrow 18's `if_else` garbles a slice of text."""
    return pc.call_function("case_when", [pc.make_struct(kept), cells])


def _floats(cells: Any) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))


def _require(good: Any, problem: str) -> None:
    require(good.fill_null(True).to_numpy(zero_copy_only=False), problem)


def _decimal_mark(numbers: Any, separator: str, context: Context) -> DecimalMark:
    """The mark under which more of the cells are numbers, or else that of an earlier column."""
    point, comma = (_count(numbers, pattern) for pattern in _PATTERNS.values())
    marks = context.report.decimal_marks
    if point != comma:
        marks[context.source] = "point" if point > comma else "comma"
    if context.source in marks:
        return marks[context.source]
    # Where dots group thousands, commas do not separate cells. Between commas, 1.234 is in doubt
    # only if whole numbers stand among many with three digits after their dot.
    is_mixed = _count(numbers, r"^[1-9]\d{0,2}$") and _count(numbers, r"\.") >= _MIN_GROUPED
    doubtful = "[.,]" if separator in (";", "\t", "|") or is_mixed else ","
    _require(
        pc.invert(pc.match_substring_regex(numbers, doubtful)),
        "could hold a decimal mark or a thousands separator. Give --decimal point or comma.",
    )
    return "point"


def _count(numbers: Any, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(numbers, pattern)).as_py() or 0)


def _units(suffixes: Any, measure: Measure) -> tuple[Ints, list[Unit | None]]:
    """The distinct units that end the cells, and the position of each cell's among them."""
    coded: Any = pc.dictionary_encode(suffixes.fill_null(""))
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    codes, spellings = np.asarray(coded.indices), coded.dictionary.to_pylist()
    units = [find_unit(spelling, measure) for spelling in spellings]
    is_known = [bool(unit or not text) for unit, text in zip(units, spellings, strict=True)]
    require(
        np.array(is_known, dtype=bool)[codes],
        "does not end in a unit of traffic, such as Mb/s. Export plain numbers and give --unit.",
    )
    return codes, units


def _in_one_unit(
    values: Floats, codes: Ints, units: list[Unit | None]
) -> tuple[Floats, Unit | None]:
    """Cells hold rates, volumes or bare numbers. Those not of the commonest kind are bad."""
    if not any(units):
        return values, None
    rate, volume, bare = range(3)
    kinds = np.array([bare if not unit else rate if unit.is_rate else volume for unit in units])
    kinds = kinds[codes]
    matters = (values > 0) | (kinds != bare)  # a bare 0 fits any unit
    usual = int(np.bincount(kinds[matters]).argmax())
    problems = {
        rate: "has no unit of rate, though other cells have one.",
        volume: "has no unit of volume, though other cells have one.",
        bare: "has a unit, though other cells have none.",
    }
    require((kinds == usual) | ~matters, f"{problems[usual]} Give every cell a unit, or none.")
    bits = np.array([unit.bits if unit else 1.0 for unit in units])
    is_foreign = any(unit.is_foreign for unit in units if unit)
    return values * bits[codes], Unit(1.0, is_rate=usual == rate, is_foreign=is_foreign)
