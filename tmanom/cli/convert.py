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
    from tmanom.ingest.context import Report
    from tmanom.ingest.measures import only_if_asked
    from tmanom.ingest.read import read_traffic
    from tmanom.output.canonical import check_target, write_traffic
    from tmanom.traffic.quantities import format_duration

    check_target(output)
    check_outputs({"-o": output}, [*sources, *vars(reading).values()])
    report = Report(used={"routing"})
    matrix = read_traffic(sources, only_if_asked(reading), report=report)
    if matrix.network == "links" and reading.routing:
        from tmanom.ingest.topology.routing import read_routing
        from tmanom.views.tomogravity import estimated_traffic

        matrix = estimated_traffic(matrix, read_routing(reading.routing, matrix, reading))
        report.notes.append(ESTIMATED)
    elif reading.routing:
        log.warning("--routing is not used for this input. It estimates flows from link loads.")
    note = "; ".join(report.notes) or None
    estimated = ESTIMATED in (note or "")
    reordered = report.is_reordered or matrix.source_order not in ((), matrix.flows)
    write_traffic(
        matrix,
        output,
        note=note,
        estimated=estimated,
        partial_bins=report.partial_bins,
        reordered=reordered,
    )
    noun: str = "estimated flows" if estimated and matrix.network == "flows" else matrix.network
    if len(matrix.flows) == 1 and noun != "series":
        noun = noun.removesuffix("s")
    log.info(
        "Wrote %s: %d bins of %s, %d %s%s.",
        output,
        matrix.present.sum(),
        format_duration(matrix.step),
        len(matrix.flows),
        noun,
        f", with {' and '.join(matrix.measures)}" if matrix.measures else "",
    )
    if matrix.estimates is not None:
        log.info("The source's estimates are not kept; to use them, give detect the source.")
    if matrix.network != "flows" and output.suffix.lower() == ".csv":
        kind = matrix.network
        log.info("CSV cannot say that its columns are %s, so give --%s to read it.", kind, kind)
    if note and output.suffix.lower() == ".csv":
        log.info("CSV has no place for the source's note: %s", note)
