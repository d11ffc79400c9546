"""The few things that DuckDB and ClickHouse spell differently."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tmanom.ingest.records.query import Select


class Dialect(ABC):
    hash: str  # the function that gives 64 bits for any values
    unsigned: str  # each of these has a {} for its argument
    distinct: str
    shifted: str  # and this has a second, for the bits to cut off

    @abstractmethod
    def whole(self, select: Select, column: str, otherwise: str = "-1") -> str:
        """The cell as a signed whole number, or `otherwise` if it is text."""

    @abstractmethod
    def address(self, select: Select, column: str) -> tuple[str, str]:
        """Its `net` and its `host`, which are 0 if the cell is no address."""

    @abstractmethod
    def one_row_each(self, rows: str, values: Sequence[str]) -> str:
        """`rows` once for each of `values`, as tm_value, with its position as tm_position."""


class DuckDB(Dialect):
    hash = "hash"
    unsigned = "({})::UBIGINT"
    distinct = "count(DISTINCT {})"
    shifted = "({} >> {})"

    def whole(self, select: Select, column: str, otherwise: str = "-1") -> str:
        return f"coalesce(TRY_CAST({select.text(column)} AS BIGINT), {otherwise})"

    def address(self, select: Select, column: str) -> tuple[str, str]:
        text = select.text(column)
        is_ipv6 = f"NOT contains({text}, '.') AND contains({text}, ':')"
        return (
            f"coalesce(if({is_ipv6}, ipv6_half(trim({text}), 1), ipv4_number({text})), 0)",
            f"coalesce(if({is_ipv6}, ipv6_half(trim({text}), 5), 0), 0)",
        )

    def one_row_each(self, rows: str, values: Sequence[str]) -> str:
        return f"""
            SELECT tm_before, tm_during, unnest([{", ".join(values)}]) AS tm_value,
                unnest(range({len(values)})) AS tm_position
            FROM {rows}"""


# DuckDB's own type for addresses is in an extension, which would have to be downloaded.
# A macro computes an argument anew wherever it names it, so each costly one is named once.
DUCKDB_MACROS = """
    CREATE MACRO from_digits(digits, base) AS
        list_reduce(digits::UBIGINT[], lambda number, digit: number * base + digit);
    CREATE MACRO ipv4_number(address) AS coalesce(
        from_digits(
            TRY_CAST(string_split(replace(address, '::ffff:', ''), '.') AS UTINYINT[4]), 256
        ),
        TRY_CAST(address AS UINTEGER)
    );
    CREATE MACRO ipv6_in_full(address) AS replace(
        address, '::', repeat(':', 9 - strlen(address) + strlen(replace(address, ':', '')))
    );
    CREATE MACRO ipv6_groups(address) AS TRY_CAST(
        string_split('0x0' || replace(ipv6_in_full(address), ':', ':0x0'), ':') AS USMALLINT[8]
    )::USMALLINT[];
    CREATE MACRO ipv6_half(address, first) AS
        from_digits(ipv6_groups(address)[first:first + 3], 65536)
"""


class ClickHouse(Dialect):
    hash = "cityHash64"
    unsigned = "toUInt64({})"
    distinct = "uniq({})"
    shifted = "bitShiftRight({}, {})"

    def __init__(self, types: dict[str, str]) -> None:
        self._types = types

    def whole(self, select: Select, column: str, otherwise: str = "-1") -> str:
        if "Int" in self._types[column]:
            return f"toInt64(coalesce({select.cell(column)}, 0))"
        text = select.text(column)
        return f"if(match({text}, '^[0-9]+$'), toInt64OrZero({text}), toInt64({otherwise}))"

    def address(self, select: Select, column: str) -> tuple[str, str]:
        kind, cell = self._types[column], f"assumeNotNull({select.cell(column)})"
        if "IPv4" in kind or "UInt32" in kind:
            return f"toUInt32({cell})", "0"
        if "IPv6" in kind:
            cell = f"toFixedString(reinterpretAsString({cell}), 16)"
        elif "FixedString(16)" not in kind:
            text = select.text(column)
            as_ipv6 = f"concat(if({text} LIKE '%:%', '', '::ffff:'), {text})"
            cell = f"IPv6StringToNum(if(match({text}, '^[0-9a-fA-F]*[.:]'), {as_ipv6}, '::'))"
        first, last = (f"reinterpretAsUInt64(reverse(substring({cell}, {at}, 8)))" for at in (1, 9))
        # Akvorado writes IPv4 as ::ffff:a.b.c.d, and goflow2 as the first four of 16 bytes.
        is_padded = f"{last} = 0 AND {first} % {1 << 32} = 0"
        unpadded = f"if({is_padded}, bitShiftRight({first}, 32), {first})"
        return f"if({first} = 0, {last} % {1 << 32}, {unpadded})", f"if({first} = 0, 0, {last})"

    def one_row_each(self, rows: str, values: Sequence[str]) -> str:
        return f"""
            SELECT tm_before, tm_during, tm_value, tm_position FROM {rows}
            ARRAY JOIN [{", ".join(values)}] AS tm_value, range({len(values)}) AS tm_position"""
