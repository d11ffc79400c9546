"""Files of flow records, summed out of core by DuckDB."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy as np

from tmanom.errors import InputError
from tmanom.ingest.collectors.records.formats import FileFormat, format_of
from tmanom.ingest.collectors.records.scan import BLAME, records_query, strict_query
from tmanom.ingest.collectors.sums.database import Sums, open_sums
from tmanom.ingest.collectors.sums.query import step_of, sum_query
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import BYTES, parse_unit
from tmanom.progress import track
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import parse_zone

log = logging.getLogger(__name__)

_DATE_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D*(\d\d)\D?(\d\d)(?:\D?00)?(?!\d)|(?<!\d)(1\d{9})(?!\d)"
)


def read_records(
    paths: Sequence[Path], options: ReadOptions, earlier: TrafficMatrix | None
) -> TrafficMatrix:
    zone = parse_zone(options.timezone)
    name = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])
    if parse_unit(options.unit, BYTES) != BYTES:
        log.warning("%s: flow records are in bytes, so --unit is not used for them.", name)
    step = step_of(options) if earlier is None else earlier.step
    with open_sums(name, step, options) as sums:
        groups: dict[FileFormat, dict[Path, Path]] = defaultdict(dict)
        for number, path in enumerate(track(paths, "Opening flow records")):
            if found := format_of(path, options, sums.folder / f"copy-{number}"):
                groups[found[0]][found[1]] = path
        sums.database.execute("SET TimeZone = ?", [zone.key])
        for shape, files in groups.items():
            _sum_files(sums, shape, files, zone)
        columns = [shape.columns for shape in groups]
        traffic = sums.matrix(
            has_rates=any(each.sampling for each in columns),
            origins_report=all(each.exporter == each.origin for each in columns),
            may_be_binned=earlier is None
            and not any(each.end or each.duration for each in columns),
            earlier=earlier,
        )
    if any(shape.start_clock == "local" for shape in groups):
        _blank_repeated_hour(traffic, zone)
    return traffic


def _sum_files(sums: Sums, shape: FileFormat, files: dict[Path, Path], zone: ZoneInfo) -> None:
    """`files` has, for each file to read, the one that the user knows it by."""
    values: dict[str, object] = {
        "files": [glob.escape(str(path.absolute())) for path in files],
        "names": [str(path) for path in files.values()],
    }
    if shape.columns.start is None:
        values["stamps"] = [_time_in_name(path, zone) for path in files.values()]
    has_exporter = shape.columns.exporter != shape.columns.origin

    def add(records: str) -> None:
        query = sum_query(records, sums.seconds, has_exporter=has_exporter)
        sums.database.execute(f"INSERT INTO sums {query}", values)

    with suppress(duckdb.ConversionException, duckdb.InvalidInputException, duckdb.IOException):
        if quick := strict_query(shape, zone):
            return add(quick)
    try:
        return add(records_query(shape, zone))
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        if BLAME not in str(error):  # our own reader better explains a cut or another encoding
            for path in files.values():
                _read_through(path)
        problem, marker, message = str(error).partition(BLAME)
        summary = " ".join(problem.split("Possible")[0].split())[:400]
        raise InputError(message if marker else f"{sums.name} cannot be read: {summary}") from None


def _read_through(path: Path) -> None:
    document = Document.of(path)
    if not document.head.startswith(b"PAR1"):
        with document.open_text() as text:
            while text.read(1 << 20):
                pass


def _time_in_name(path: Path, zone: ZoneInfo) -> float:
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


def _blank_repeated_hour(traffic: TrafficMatrix, zone: ZoneInfo) -> None:
    """Records come in no order, so those of an hour that came twice fit either of the two."""
    clock = traffic.times.tz_convert(zone).tz_localize(None)
    repeated = np.flatnonzero(clock.tz_localize(zone, ambiguous="NaT").isna())
    if not np.isnan(traffic.values[repeated]).all():
        traffic.values[repeated] = np.nan
        log.warning(
            "%s came twice as the clocks went back, and local times do not tell the two hours "
            "apart; both count as missing. Have the collector write UTC or Unix times.",
            clock[repeated[0]],
        )
