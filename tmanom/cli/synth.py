"""`tmanom synth`: write synthetic traffic with known incidents."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tmanom.cli.shared import Seed
from tmanom.errors import UsageError
from tmanom.files import atomic_path, check_outputs
from tmanom.study.options import KINDS_HELP, parse_kinds, parse_measures, parse_names

if TYPE_CHECKING:
    from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)


def command(
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Parquet or CSV file to write.")
    ],
    nodes: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Nodes; every pair of them is a flow. Default: 12, or 4 for records."
        ),
    ] = None,
    days: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=3660, help="Its length. Default: 21, or 7 for records."
        ),
    ] = None,
    step: Annotated[str, typer.Option(metavar="DURATION", help="Length of a bin.")] = "5min",
    seed: Seed = 0,
    incidents: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Incidents to plant. Default: one every two days."),
    ] = None,
    kinds: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help=KINDS_HELP)] = None,
    measures: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="Also write packets, flows or all. Default: bits."),
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also list the planted incidents.")
    ] = None,
    link_loads: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the loads of a backbone that carries it."),
    ] = None,
    topology: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Also list that backbone's links, for --routing."),
    ] = None,
    records: Annotated[
        bool,
        typer.Option(
            "--records",
            metavar="",
            help="Write flow records as nfdump's CSV. Their --kinds are reflection, syn-flood, "
            "transfer, carpet-bombing, lost-network and scan; by default, one of each.",
        ),
    ] = False,
) -> None:
    """Write realistic synthetic traffic with known incidents.

    \b
    tmanom synth -o traffic.parquet --truth incidents.csv
    tmanom synth -o slow.parquet --kinds creep,drain --truth incidents.csv
    tmanom synth -o floods.parquet --measures all --kinds floods
    tmanom synth -o flows.parquet --link-loads loads.parquet --topology links.csv
    tmanom synth -o records.csv --records
    tmanom synth -o carrier.parquet --nodes 100 --days 21 --incidents 0
    """
    from tmanom.output.canonical import check_target, write_traffic
    from tmanom.study.incidents import truth_columns
    from tmanom.study.synth import synthesize
    from tmanom.study.synth_links import (
        MAX_BACKBONE_NODES,
        TOPOLOGY_COLUMNS,
        synthesize_links,
        topology_rows,
    )
    from tmanom.traffic.quantities import parse_duration

    for path in filter(None, (output, link_loads)):
        check_target(path)
    check_outputs(
        {"-o": output, "--truth": truth, "--link-loads": link_loads, "--topology": topology}
    )
    if records:
        if output.suffix.lower() != ".csv" or link_loads or topology or measures:
            raise UsageError(
                "--records writes a .csv file, without --measures, --link-loads or --topology."
            )
        length = parse_duration(step, "--step")
        matrix, _ = synthesize(
            nodes=4 if nodes is None else nodes, days=days or 7, step=length, seed=seed, incidents=0
        )
        _write_records(matrix, output, truth, kinds=kinds, count=incidents, seed=seed)
        return
    nodes, days = 12 if nodes is None else nodes, days or 21
    if (link_loads or topology) and nodes > MAX_BACKBONE_NODES:
        raise UsageError(f"a backbone has at most {MAX_BACKBONE_NODES} nodes. Lower --nodes.")
    counted = parse_measures(measures)
    matrix, planted = synthesize(
        nodes=nodes,
        days=days,
        step=parse_duration(step, "--step"),
        seed=seed,
        incidents=incidents,
        kinds=parse_kinds(kinds, counted),
        measures=counted,
    )
    note = f"Synthetic traffic from tmanom synth, seed {seed}"
    write_traffic(matrix, output, note=note)
    if link_loads or topology:
        loads, routing = synthesize_links(matrix, seed)
        if link_loads:
            write_traffic(loads, link_loads, note=note)
        if topology:
            _write_csv(topology, TOPOLOGY_COLUMNS, topology_rows(routing))
    if truth:
        _write_csv(truth, truth_columns(matrix), [incident.record() for incident in planted])
    log.info(
        f"Wrote {output}: {len(matrix):,} bins of {len(matrix.flows):,} synthetic flows; "
        f"incidents planted: {len(planted)}."
    )
    if incidents and len(planted) < incidents:
        log.warning("Some kinds of incident need more flows or more time. Raise --nodes or --days.")


def _write_records(
    traffic: "TrafficMatrix",
    output: Path,
    truth: Path | None,
    *,
    kinds: list[str] | None,
    count: int | None,
    seed: int,
) -> None:
    from tmanom.study.synth_records import KINDS, TRUTH_COLUMNS, plan, write_records

    planted = plan(traffic, parse_names(kinds or ["all"], KINDS, "--kinds"), count, seed)
    with atomic_path(output) as partial:
        write_records(traffic, planted, partial, seed)
    if truth:
        _write_csv(truth, TRUTH_COLUMNS, [incident.record(traffic) for incident in planted])
    log.info(f"Wrote {output}: synthetic flow records; incidents planted: {len(planted)}.")


def _write_csv(path: Path, columns: Sequence[str], rows: Sequence[dict[str, object]]) -> None:
    from tmanom.output.records import csv_text

    with atomic_path(path) as partial:
        partial.write_text(csv_text(columns, rows), encoding="utf-8")
