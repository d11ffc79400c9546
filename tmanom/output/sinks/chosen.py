"""From options to sinks."""

from dataclasses import fields
from pkgutil import resolve_name

from tmanom.monitor.status import Sink
from tmanom.output.sinks.options import SinkOptions


def chosen_sinks(options: SinkOptions, *last: Sink) -> list[Sink]:
    """`last` follow the other queues, as a full pipe could hold those up.

    Sinks that show the status alone come after all, since it counts what is left undelivered.
    """
    makers = [field.metadata["sink"] for field in fields(options) if "sink" in field.metadata]
    sinks: list[Sink] = [sink for maker in makers for sink in resolve_name(maker)(options)]
    return sorted([*sinks, *last], key=lambda sink: not sink.batch)
