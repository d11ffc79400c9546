"""Metrics for node_exporter's textfile collector."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from tmanom.errors import UsageError
from tmanom.files import atomic_path
from tmanom.monitor.health import most_idle
from tmanom.monitor.state.notices import Notice
from tmanom.monitor.status import Status
from tmanom.output.sinks.options import SinkOptions

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_RATES = {
    "observed_bps": "A place's traffic in the last scored bin.",
    "expected_bps": "What its earlier days say that it should be.",
    "lower_bps": "The lower edge of the band around that.",
    "upper_bps": "The upper edge.",
}
Samples = list[tuple[dict[str, str], float]]


class Textfile:
    name, batch = "textfile", 0

    def __init__(self, path: Path) -> None:
        if path.suffix != ".prom":
            raise UsageError(
                f"--textfile: node_exporter reads only .prom files. Give {path / 'tmanom.prom'} "
                "or another name with that ending."
            )
        self._path = path

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        lines = []
        for name, meaning, samples in _metrics(status):
            lines += [f"# HELP tmanom_{name} {meaning}", f"# TYPE tmanom_{name} gauge"]
            for own, value in samples:
                # node_exporter drops a series that another monitor's file has too.
                labels = {"monitor": self._path.stem} | own
                pairs = ",".join(
                    f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items()
                )
                lines.append(f"tmanom_{name}{{{pairs}}} {value:.15g}")
        with atomic_path(self._path) as partial:
            partial.write_text("\n".join(lines) + "\n", "utf-8", "replace")
            partial.chmod(0o644)


def configured(options: SinkOptions) -> list[Textfile]:
    return [Textfile(options.textfile)] if options.textfile else []


def _metrics(status: Status) -> Iterator[tuple[str, str, Samples]]:
    checkpoint, last_bin = status.checkpoint, status.checkpoint.last_bin
    plain = (
        (
            "last_success_timestamp_seconds",
            "When a tick last finished.",
            checkpoint.last_tick.timestamp(),
        ),
        (
            "max_idle_seconds",
            "How long there may be no tick, at this length of a bin.",
            most_idle(checkpoint).total_seconds(),
        ),
        (
            "last_bin_timestamp_seconds",
            "The end of the newest bin.",
            last_bin.timestamp() if last_bin else None,
        ),
        (
            "last_scored_timestamp_seconds",
            "The end of the newest bin that got a score.",
            checkpoint.last_scored.timestamp() if checkpoint.last_scored else None,
        ),
        (
            "scoring",
            "1 if a recent bin got a score, on a live feed and most of the traffic.",
            status.not_scoring is None,
        ),
        ("score", "Q over its limit in the last scored bin.", checkpoint.score),
        ("coverage", "Share of the usual traffic in flows with a value.", checkpoint.coverage),
        ("learning", "1 while the history is too short to score.", bool(checkpoint.learning)),
        ("source_problems", "Files or servers that could not be read.", len(status.problems)),
        ("refit_failed", "1 while an older model goes on.", bool(checkpoint.refit_failure)),
        ("lacking_loads", "1 while link loads tell nothing.", bool(checkpoint.lacking_loads)),
        ("rejected_pieces", "Cells and records left out in the last day.", checkpoint.rejected),
        ("undelivered_notices", "Notices that wait for a sink.", sum(status.undelivered.values())),
        ("open_events", "Events that have been announced and have not closed.", len(status.firing)),
    )
    for name, meaning, value in plain:
        yield name, meaning, [] if value is None else [({}, value)]
    sizes = [(notice.labels, notice.event.size_bps) for notice in status.firing]
    yield "event_size_bps", "Traffic gained, lost or moved at the peak of an open event.", sizes
    sizes = [
        (notice.labels | {"measure": notice.event.measure}, notice.event.size)
        for notice in status.firing
    ]
    yield "event_size", "The same in the event's measure: bits, packets or flows a second.", sizes
    severities: Samples = [
        (notice.labels | {"severity": notice.event.severity}, 1) for notice in status.firing
    ]
    yield "event_severity", "1, with the severity of an open event as a label.", severities
    answered: Samples = [
        (notice.labels, notice.event.acknowledged or notice.event.is_silenced)
        for notice in status.firing
    ]
    yield "event_acknowledged", "1 while a mark or a silence answers an open event.", answered
    links: Samples = [
        (notice.labels | {"url": notice.event.url or "", "explain": notice.explain or ""}, 1)
        for notice in status.firing
    ]
    yield "event_info", "1, with an open event's page and its command as labels.", links
    yield from _traffic(status)


def _traffic(status: Status) -> Iterator[tuple[str, str, Samples]]:
    """Nothing while no bin is scored: the last one would be drawn as steady traffic."""
    if status.readings is None or status.not_scoring:
        return
    places, rates, left_out = status.readings
    for (name, meaning), row in zip(_RATES.items(), rates.tolist(), strict=True):
        samples = [
            ({"scope": scope, "where": where}, float(f"{rate:.6g}"))
            for (scope, where), rate in zip(places, row, strict=True)
            if not math.isnan(rate)
        ]
        yield name, meaning, samples
    yield "places_left_out", "Nodes and watched keys beyond the cap on those.", [({}, left_out)]
