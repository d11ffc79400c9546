"""The sinks that users can ask for. None has a default address."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmanom.options import option

WebhookFormat = Literal["json", "slack", "mattermost"]


@dataclass(frozen=True, kw_only=True)
class SinkOptions:
    """Sinks."""

    textfile: Path | None = option(
        None, "Write metrics for node_exporter's textfile collector.", "FILE.prom"
    )
    alertmanager: list[str] | None = option(
        None, "Send alerts to this Alertmanager. Repeat it for each member of a cluster.", "URL"
    )
    webhook_file: Path | None = option(
        None, "Post notices to the address in this file. Default: $TMANOM_WEBHOOK_URL.", "FILE"
    )
    webhook_format: WebhookFormat | None = option(
        None, "What the webhook takes: json, slack or mattermost. Default: json.", "NAME"
    )
