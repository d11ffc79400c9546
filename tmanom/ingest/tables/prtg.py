"""PRTG's historic data, which has each channel as a volume and a speed, formatted and raw."""

import re
from dataclasses import replace

import pyarrow.compute as pc

from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.tables.table import TextTable

_SPEED = re.compile(r"(.*?) ?\(speed\)", re.IGNORECASE)
_NOT_TRAFFIC = re.compile(r"(?:downtime|coverage|.*\(raw\))", re.IGNORECASE)
_VOLUME = re.compile(r"(.*?) ?\(volume\)", re.IGNORECASE)


def with_speeds_only(table: TextTable) -> TextTable:
    """`table` with one column for each channel, if it is PRTG's. The others lose their names."""
    if column_key(table.names[0]) != "datetime":
        return table
    speeds = {speed[1] for name in table.names if (speed := _SPEED.fullmatch(name))}

    def heading(name: str) -> str:
        if volume := _VOLUME.fullmatch(name):
            return "" if volume[1] in speeds else volume[1]
        speed = _SPEED.fullmatch(name)
        return speed[1] if speed else "" if _NOT_TRAFFIC.fullmatch(name) else name

    if not any(name.endswith(")") or _NOT_TRAFFIC.fullmatch(name) for name in table.names):
        return table
    cells = pc.replace_substring_regex(table.cells, r"^< ?0[.,]0*1 ", "0 ")  # too little to show
    return replace(table, names=tuple(map(heading, table.names)), cells=cells)
