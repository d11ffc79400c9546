"""Cells of text as numbers: either decimal mark, grouped thousands, units such as `1.2 Gb/s`."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.flags import use
from tmanom.ingest.options import DecimalMark
from tmanom.ingest.parsing.cells import CellError, place
from tmanom.ingest.parsing.units import Unit, find_unit

_MISSING = r"(?i)^(?:[-\x{2013}\x{2014}?]?|#?n/?a|nan|null|none|undefined|no data|\\n)$"
_SPACES = " '\u2019\xa0\u202f"
_EXPONENT, _INFINITY = r"(?:[eE][+-]?\d+)?", "(?i:inf(?:inity)?)"
_CELL = rf"^(?P<number>[+-]?(?:[\d.,][\d.,{_SPACES}]*{_EXPONENT}|{_INFINITY}))\s*(?P<unit>.*)$"


def _number_pattern(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{2,3}})*[{group}{_SPACES}]\d{{3}}"
    return rf"^[+-]?(?:(?:\d*|{grouped})(?:[{point}]\d*)?{_EXPONENT}|{_INFINITY})$"


_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


def parse_numbers(
    table: pd.DataFrame, decimal: DecimalMark | None, name: str
) -> tuple[Floats, Unit | None]:
    """The cells of `table` as floats, NaN where missing, and the unit that they state, if any."""
    kinds = set(table.dtypes)
    if all(kind.kind in "fiu" for kind in kinds):
        is_single = kinds == {np.dtype(np.float32)}
        return table.to_numpy(np.float32 if is_single else float, na_value=np.nan), None
    use("decimal")
    cells = pa.array(pd.concat([column.astype("str") for _, column in table.items()]))
    # A semicolon is the separator where the comma is the decimal mark, so 1.234 is in doubt there.
    usual: DecimalMark | None = None if table.attrs.get("separator") == ";" else "point"
    try:
        values, unit = _parse(cells, decimal, usual)
    except CellError as error:
        column, row = divmod(error.position, len(table))
        raise InputError(
            f"{name}, {place(table, row)}, column {table.columns[column]}: "
            f"{str(table.iat[row, column])[:60]!r} {error.problem}"
        ) from None
    return values.reshape(table.shape[::-1]).T, unit


def _parse(
    cells: Any, decimal: DecimalMark | None, usual: DecimalMark | None
) -> tuple[Floats, Unit | None]:
    if (decimal or usual) == "point":
        try:
            return _floats(pc.if_else(pc.equal(cells, pa.scalar("")), None, cells)), None
        except pa.ArrowInvalid:
            pass  # not all plain numbers
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.match_substring_regex(cells, _MISSING), None, cells)
    parts = pc.extract_regex(cells, _CELL)
    numbers = pc.utf8_rtrim(pc.struct_field(parts, "number"), _SPACES)
    _require(
        pc.or_kleene(
            pc.is_null(cells),
            pc.match_substring_regex(numbers, r"(?i)^\W*(\d|inf)").fill_null(False),
        )
    )
    mark = decimal or _decimal_mark(numbers, usual)
    _require(
        pc.match_substring_regex(numbers, _PATTERNS[mark]),
        f"is not a number with a decimal {mark}. Correct it, or give --decimal.",
    )
    grouping = "," if mark == "point" else "."
    plain = pc.replace_substring_regex(numbers, f"[{grouping}{_SPACES}]", "")
    values = _floats(pc.replace_substring(plain, ",", "."))
    return _in_one_unit(values, pc.struct_field(parts, "unit"))


def _floats(cells: Any) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))


def _require(
    good: Any, problem: str = "is not a number. Correct it, or leave it empty if it is missing."
) -> None:
    if (position := pc.index(good, pa.scalar(False)).as_py()) >= 0:
        raise CellError(position, problem)


def _decimal_mark(numbers: Any, usual: DecimalMark | None) -> DecimalMark:
    """The mark under which more of the cells are numbers."""
    point, comma = (
        pc.sum(pc.match_substring_regex(numbers, pattern)).as_py() or 0
        for pattern in _PATTERNS.values()
    )
    if point == comma:
        _require(
            pc.invert(pc.match_substring_regex(numbers, "," if usual else "[.,]")),
            "could hold a decimal mark or a thousands separator. Give --decimal point or comma.",
        )
    return "point" if point >= comma else "comma"


def _in_one_unit(values: Floats, suffixes: Any) -> tuple[Floats, Unit | None]:
    codes, spellings = pd.factorize(suffixes.fill_null("").to_pandas())
    if not any(spellings):
        return values, None
    units = [find_unit(spelling) for spelling in spellings]
    first = next(filter(None, units), None)
    fits = np.array([bool(unit and first and unit.is_rate == first.is_rate) for unit in units])
    is_bare = np.asarray(spellings == "")[codes]
    _require(
        pa.array(fits[codes] | is_bare),
        "does not end in a unit of traffic, such as Mb/s, that fits the other cells. "
        "Export plain numbers and give --unit.",
    )
    _require(
        pa.array(~(is_bare & (values > 0))),
        "has no unit, though other cells have one. Give every cell a unit, or none.",
    )
    bits = np.array([unit.bits if unit else 1.0 for unit in units])
    return values * bits[codes], first and Unit(1.0, first.is_rate)
