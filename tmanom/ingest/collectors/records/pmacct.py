"""pmacct's aggregated CSV, whose only time is in the file's name."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from tmanom.errors import InputError

# A record with a wrong time gets a file of its own, so the year may be 1970 or 2106.
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|2[01])\d\d)\D?(\d\d)\D?(\d\d)\D*(\d\d)\D?(\d\d)(?:\D?00)?(?!\d)"
    r"|(?<!\d)(1\d{9})(?!\d)"
)


def time_in_name(path: Path, zone: ZoneInfo) -> float:
    """When the interval began whose totals pmacct wrote to this file."""
    for text in (path.name, "/".join(path.absolute().parts[-5:])):
        if found := _DATE_IN_NAME.search(text):
            if found[6]:
                return float(found[6])
            with suppress(ValueError):
                year, month, day, hour, minute = map(int, found.groups()[:5])
                return datetime(year, month, day, hour, minute, tzinfo=zone).timestamp()
    raise InputError(
        f"{path}: neither its rows nor its name hold a time. In pmacct, set print_history: 5m and "
        "a print_output_file such as tm-%Y%m%d-%H%M.csv."
    )
