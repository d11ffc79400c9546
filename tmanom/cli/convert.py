"""`tmanom convert`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tmanom.cli.shared import Sources
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions

log = logging.getLogger(__name__)


def command(
    sources: Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")
    ],
    reading: ReadOptions,
) -> None:
    """Write any source as one wide table in UTC and bit/s, which is the quickest to read.

    \b
    tmanom convert 'abilene/X*.gz' -o traffic.parquet
    tmanom convert export.csv --unit Mb/s --step 15min -o traffic.csv
    tmanom convert /var/lib/traffic --measures all -o traffic.parquet
    """
    from tmanom.ingest.flags import reporting_unused
    from tmanom.ingest.measures import only_if_asked
    from tmanom.ingest.read import read_traffic
    from tmanom.ingest.summary import stored_notes
    from tmanom.output.canonical import check_target, write_traffic
    from tmanom.traffic.quantities import format_duration

    check_target(output)
    check_outputs({"-o": output}, [*sources, *vars(reading).values()])
    with reporting_unused(reading):
        matrix = read_traffic(sources, only_if_asked(reading))
    note = "; ".join(stored_notes(sources)) or None
    write_traffic(matrix, output, note=note)
    log.info(
        "Wrote %s: %d bins of %s, %d flow%s%s.",
        *(output, matrix.present.sum(), format_duration(matrix.step)),
        *(len(matrix.flows), "s" * (len(matrix.flows) != 1)),
        f", with {' and '.join(matrix.measures)}" if matrix.measures else "",
    )
    if matrix.estimates is not None:
        log.info("The source's estimates are not kept; to use them, give detect the source.")
    if note and output.suffix.lower() == ".csv":
        log.info("CSV has no place for the source's note: %s", note)
