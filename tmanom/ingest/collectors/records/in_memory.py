"""A table of flow records as a person saved it, which DuckDB cannot read as it is."""

from pathlib import Path

import pandas as pd

from tmanom.ingest.collectors.records.clocks import NO_TIME
from tmanom.ingest.collectors.records.columns import (
    SAMPLE_ROWS,
    Columns,
    checked_for_sums,
    columns_of,
    is_header,
)
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import parse_times
from tmanom.ingest.parsing.units import BYTES, find_unit
from tmanom.ingest.rejects import leaving_out
from tmanom.ingest.tables.delimited import read_table


def save_as_parquet(document: Document, target: Path, options: ReadOptions) -> Columns:
    """Read the table in memory, and write it with bare numbers and times in UTC."""
    table = read_table(document, lambda cells: is_header(cells, options))
    if isinstance(table.columns, pd.RangeIndex):
        raise document.error(
            f"no row names the column {options.bytes_column or 'bytes'!r}. "
            "Check --bytes-column, and that the table has a header."
        )
    table = table.loc[:, ~table.columns.duplicated() & (table.columns != "")]
    columns = columns_of(list(table.columns), options, document.name)
    has_unit = document.error(f"write {columns.size} as bare bytes, without a unit.")
    if len(table) and find_unit(table[columns.size].iloc[0].strip("()[]")) not in (None, BYTES):
        raise has_unit
    # Totals and remarks name no destination, and lack either bytes or a time.
    is_remark = table[columns.size] == ""
    if columns.start:
        is_remark |= ~table[columns.start].str.contains(r"\d")
    table = table[~is_remark | (table[columns.destination] != "")].copy()
    if columns.sampling:
        table[columns.sampling] = table[columns.sampling].str.replace("^1[:/]", "", regex=True)
    numbers = [*{each for each in (columns.size, columns.sampling, columns.duration) if each}]
    values, unit = parse_numbers(table[numbers], options.decimal, document.name)
    if unit:
        raise has_unit
    table[numbers] = values
    for count in {columns.packets, columns.flows}.intersection(table.columns).difference(numbers):
        with leaving_out(document.name):
            table[count] = parse_numbers(table[[count]], options.decimal, document.name)[0][:, 0]
    for name in dict.fromkeys(columns.times):
        # The end is on the clock that the heading of the start names.
        cells = table[name][~table[name].str.fullmatch(NO_TIME)].rename(columns.start)
        times = pd.Series(parse_times(cells, options, document.name), cells.index)
        table[name] = times
        table = table.drop(times.index[times.isna()])  # these have been named already
    table.to_parquet(target, index=False)
    return checked_for_sums(
        columns, [dict(row) for _, row in table.head(SAMPLE_ROWS).iterrows()], options
    )
