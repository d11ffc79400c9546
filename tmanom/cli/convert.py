"""`tmanom convert`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tmanom.cli.shared import Sources
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions

log = logging.getLogger(__name__)

ESTIMATED = "Estimated from link loads by tomogravity, not measured"


def command(
    sources: Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")
    ],
    reading: ReadOptions,
) -> None:
    """Write any source as one wide table in UTC and bit/s, which is the quickest to read.

    Of link loads with --routing, write the flows that tomogravity estimates from them.

    \b
    tmanom convert 'abilene/X*.gz' -o traffic.parquet
    tmanom convert export.csv --unit Mb/s --step 15min -o traffic.csv
    tmanom convert /var/lib/traffic --measures all -o traffic.parquet
    tmanom convert snmp/ --links --interface-map interfaces.csv -o loads.parquet
    tmanom convert loads.parquet --links --routing links.csv -o estimated.parquet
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
        estimated = matrix.network == "links" and reading.routing is not None
        if matrix.network == "links" and reading.routing:
            from tmanom.ingest.topology.routing import read_routing
            from tmanom.views.tomogravity import estimated_traffic

            matrix = estimated_traffic(matrix, read_routing(reading.routing, matrix, reading))
    notes = [*stored_notes(sources), *[ESTIMATED] * estimated]
    note = "; ".join(notes) or None
    estimated = estimated or any(ESTIMATED in each for each in notes)
    write_traffic(matrix, output, note=note, estimated=estimated)
    noun = "link" if matrix.network == "links" else "estimated flow" if estimated else "flow"
    log.info(
        "Wrote %s: %d bins of %s, %d %s%s.",
        *(output, matrix.present.sum(), format_duration(matrix.step)),
        *(len(matrix.flows), noun + "s" * (len(matrix.flows) != 1)),
        f", with {' and '.join(matrix.measures)}" if matrix.measures else "",
    )
    if matrix.estimates is not None:
        log.info("The source's estimates are not kept; to use them, give detect the source.")
    if matrix.network == "links" and output.suffix.lower() == ".csv":
        log.info("CSV cannot say that its columns are links, so give --links to read it.")
    if note and output.suffix.lower() == ".csv":
        log.info("CSV has no place for the source's note: %s", note)
