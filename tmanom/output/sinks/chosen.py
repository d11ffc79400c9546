"""From options to sinks."""

from tmanom.monitor.status import Sink
from tmanom.output.sinks.alertmanager import Alertmanager
from tmanom.output.sinks.options import SinkOptions
from tmanom.output.sinks.textfile import Textfile
from tmanom.output.sinks.webhook import Webhook


def chosen_sinks(options: SinkOptions) -> list[Sink]:
    """The textfile comes last, since it counts what the others left undelivered."""
    members = {each.name: each for each in map(Alertmanager, options.alertmanager or ())}
    sinks: list[Sink] = [*members.values()]
    if webhook := Webhook.configured(options):
        sinks.append(webhook)
    if options.textfile:
        sinks.append(Textfile(options.textfile))
    return sinks
