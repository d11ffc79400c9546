"""Files of flow records, summed out of core by DuckDB."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.ingest.collectors.bins import add_up, fill_zeros
from tmanom.ingest.collectors.records.formats import FileFormat, format_of
from tmanom.ingest.collectors.records.summing import Files, sum_files
from tmanom.ingest.collectors.sums.counted import report_uncounted
from tmanom.ingest.collectors.sums.database import open_sums
from tmanom.ingest.collectors.sums.matrix import MatrixBuilder
from tmanom.ingest.collectors.sums.query import step_of
from tmanom.ingest.collectors.sums.strays import leave_out_strays
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.progress import track
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import parse_zone

log = logging.getLogger(__name__)


def read_records(
    paths: Sequence[Path],
    options: ReadOptions,
    earlier: TrafficMatrix | None,
    now: pd.Timestamp | None,
) -> TrafficMatrix:
    zone, builder = parse_zone(options.timezone), MatrixBuilder(options)
    documents = [Document.of(path, options.encoding) for path in paths]
    step = step_of(options) if earlier is None else earlier.step
    with open_sums([each.name for each in documents], step) as sums:
        groups: dict[FileFormat, Files] = defaultdict(dict)
        for number, path in enumerate(track(paths, "Opening flow records")):
            if found := format_of(documents[number], path, sums.folder / f"{number}", options):
                groups[found[0]][number] = found[1]
        sums.database.execute("SET TimeZone = ?", [zone.key])
        for file_format, files in groups.items():
            sum_files(sums, file_format, files, documents, zone)
        leave_out_strays(sums, now)
        columns = [file_format.columns for file_format in groups]
        traffic = builder.build(
            sums,
            {measure for each in columns for measure in each.measures},
            has_rates=any(each.sampling for each in columns),
            may_be_binned=earlier is None
            and not any(each.end or each.duration for each in columns),
        )
        report_uncounted(traffic, options, sums.name)
    traffic = traffic if earlier is None else add_up([earlier, traffic])
    fill_zeros(traffic, origins_report=all(each.exporter == each.origin for each in columns))
    if any("local" in file_format.clocks for file_format in groups):
        _blank_repeated_hour(traffic, zone)
    return traffic


def _blank_repeated_hour(traffic: TrafficMatrix, zone: ZoneInfo) -> None:
    """Records come in no order, so those of an hour that came twice fit either of the two."""
    clock = traffic.clock(zone)
    repeated = np.flatnonzero(clock.tz_localize(zone, ambiguous="NaT").isna())
    if not np.isnan(traffic.values[repeated]).all():
        for cells in (traffic.values, *traffic.measures.values()):
            cells[repeated] = np.nan
        log.warning(
            "%s came twice as the clocks went back, and local times do not tell the two hours "
            "apart; both count as missing. Have the collector write UTC or Unix times.",
            clock[repeated[0]],
        )
