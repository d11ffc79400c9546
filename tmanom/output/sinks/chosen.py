"""From options to sinks."""

from dataclasses import fields
from pkgutil import resolve_name

from tmanom.monitor.status import Sink
from tmanom.output.sinks.options import SinkOptions


def chosen_sinks(options: SinkOptions) -> list[Sink]:
    """Those that show the status alone come last, since it counts what is left undelivered."""
    makers = [each.metadata["sink"] for each in fields(options) if "sink" in each.metadata]
    sinks: list[Sink] = [sink for maker in makers for sink in resolve_name(maker)(options)]
    return sorted(sinks, key=lambda sink: not sink.batch)
