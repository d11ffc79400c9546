"""Read what a detection needs: the traffic, its routing, and the settings."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tmanom.detector.cautions import cautions
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import parse_time

log = logging.getLogger(__name__)


def load(
    sources: Sequence[str | Path | pd.DataFrame],
    reading: ReadOptions,
    options: DetectOptions,
    since: str | None = None,
) -> tuple[TrafficMatrix, Settings, pd.Timestamp | None]:
    """Options are checked before anything is read, so that a typo fails at once."""
    settings = Settings.parse(options, reading.timezone)
    start = None if since is None else parse_time(since, settings.zone, "--since")
    earliest = None if start is None else start - settings.history
    traffic = read_traffic(sources, reading, since=earliest, whole_bins=True)
    for text in cautions(traffic, settings, is_review=start is None):
        log.warning("%s", text)
    return *with_routing(traffic, settings, reading), start


def with_routing(
    traffic: TrafficMatrix, settings: Settings, reading: ReadOptions
) -> tuple[TrafficMatrix, Settings]:
    """Apply --routing, and turn --link-loads into the traffic's estimates."""
    if reading.routing is None:
        if reading.link_loads is not None:
            raise UsageError("--link-loads needs --routing, which says what each link carries.")
        return traffic, settings
    from tmanom.ingest.topology.link_loads import read_link_loads
    from tmanom.ingest.topology.routing import read_routing
    from tmanom.views.tomogravity import tomogravity

    routing = read_routing(reading.routing, traffic, reading)
    if reading.link_loads is not None:
        loads = read_link_loads(reading.link_loads, reading, traffic, routing)
        traffic = replace(
            traffic, estimates=tomogravity(traffic.values, traffic.flows, routing, loads)
        )
    return traffic, replace(settings, routing=routing)
