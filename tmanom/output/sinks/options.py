"""The sinks that users can ask for. None has a default address.

An option's `sink` names the function that makes sinks from the options: none if not asked for.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmanom.options import option

WebhookFormat = Literal["json", "slack", "mattermost"]


@dataclass(frozen=True, kw_only=True)
class SinkOptions:
    """Sinks."""

    pages: Path | None = option(
        None, "Keep an index and a page for each event in this folder, for a web server.", "DIR"
    )
    pages_url: str | None = option(
        None, "Where that folder is served. Notices then link to their pages.", "URL"
    )
    textfile: Path | None = option(
        None,
        "Write metrics for node_exporter's textfile collector.",
        "FILE.prom",
        sink="tmanom.output.sinks.textfile:configured",
    )
    alertmanager: list[str] | None = option(
        None,
        "Send alerts to this Alertmanager. Repeat it for each member of a cluster.",
        "URL",
        sink="tmanom.output.sinks.alertmanager:configured",
    )
    webhook_file: Path | None = option(
        None,
        "Post notices to the address in this file. Default: $TMANOM_WEBHOOK_URL.",
        "FILE",
        sink="tmanom.output.sinks.webhook:configured",
    )
    webhook_format: WebhookFormat | None = option(
        None, "What the webhook takes: json, slack or mattermost. Default: json.", "NAME"
    )
