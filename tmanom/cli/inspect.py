"""`tmanom inspect`."""

from tmanom.cli.shared import Sources, TableOrJson
from tmanom.ingest.options import ReadOptions


def command(
    sources: Sources,
    reading: ReadOptions,
    output_format: TableOrJson = "table",
) -> None:
    """Show what was read: span, step, nodes, unit, gaps, dead flows, and what was left out.

    \b
    tmanom inspect traffic.parquet
    tmanom inspect export.csv --unit Mb/s --timezone Europe/Paris --format json
    """
    from tmanom.ingest.context import Report
    from tmanom.ingest.read import flags_used_later, read_traffic
    from tmanom.ingest.summary import summarise
    from tmanom.ingest.topology.link_loads import read_link_loads
    from tmanom.ingest.topology.routing import read_routing
    from tmanom.output.inspection import inspection_record, inspection_table
    from tmanom.output.records import json_text
    from tmanom.output.terminal import console
    from tmanom.traffic.quantities import parse_zone

    zone = parse_zone(reading.timezone)
    report = Report(used=flags_used_later(reading) if reading.routing else set())
    if output_format == "table":
        report.used.add("timezone")
    matrix = read_traffic(sources, reading, report=report)
    routing = read_routing(reading.routing, matrix, reading) if reading.routing else None
    if routing and reading.link_loads:
        read_link_loads(reading.link_loads, reading, matrix, routing, report=report)
    summary = summarise(matrix)
    if output_format == "json":
        print(json_text(inspection_record(summary, report, routing)), end="")
    else:
        console().print(inspection_table(summary, report, routing, zone))
