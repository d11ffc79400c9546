"""One event, and the traffic around it, read back from the state without changing it."""

import logging
from dataclasses import fields, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.detector.options import DetectOptions
from tmanom.detector.packing import unpack
from tmanom.detector.settings import Settings
from tmanom.errors import TmanomError
from tmanom.events.detection import Detection
from tmanom.ingest.records.bins import fill_zeros
from tmanom.monitor.feed.link_loads import on_grid, stored_loads
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.store import Store, open_store
from tmanom.monitor.warnings import held_back
from tmanom.pipeline import detect_events
from tmanom.study.explanation.job import Explanation, explain_event
from tmanom.study.explanation.lookup import find_event
from tmanom.study.explanation.series import PAST, span_around
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import parse_zone
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)

_SCORED_BEFORE = pd.Timedelta(days=2)  # enough errors for a band, at the cost of two more fits


def explain_from_state(
    folder: Path, wanted: str, timezone: str | None, *, show_muted: bool
) -> tuple[Explanation, ZoneInfo]:
    """The event is as the monitor wrote it down. The bins around it are scored again."""
    with open_store(folder, write=False) as store:  # let go before scoring holds up the ticks
        stored = store.fact("settings")
        given = {
            each.name: stored[each.name] for each in fields(DetectOptions) if each.name in stored
        }
        settings = Settings.parse(DetectOptions(**given), stored.get("timezone"))
        if stored.get("links"):
            settings = replace(settings, routing=_routing(store))
        zone = parse_zone(timezone) if timezone else settings.zone
        journal = Journal(store, Outbox(store))
        events = journal.events()
        event = find_event(wanted, events, zone, "`tmanom monitor --events` lists them.")
        event = journal.with_sides(event)
        checkpoint = Checkpoint.load(store) or Checkpoint.first(event.start)
        start, end = span_around(event, checkpoint.step)
        since = (start - _SCORED_BEFORE).floor("D")
        history = History(store, Layouts(store), checkpoint.step)
        traffic = history.load(
            since - max(settings.history, PAST), min(end, checkpoint.position or end)
        )
        loads = stored_loads(store) if event.links else None
    found = None
    if traffic is None or traffic.end <= start:
        log.warning("The state no longer holds the traffic of that time. Explain from the source.")
        traffic = None
    elif event.basis != "flows" and not stored.get("links"):
        log.warning("Only the link loads show this event. To see them, explain from the sources.")
        traffic = None
    else:
        if checkpoint.summed:
            fill_zeros(traffic)
        traffic = replace(traffic, network="links" if stored.get("links") else "flows")
        found = _scored(traffic, settings, since)
        if loads is not None:
            traffic = traffic.with_loads(loads.flows, on_grid(loads, traffic, loads.flows))
    listed = [each for each in events if show_muted or not each.muted]
    return explain_event(event, listed, traffic, found, settings.zone, settings.routing), zone


def _routing(store: Store) -> Routing | None:
    """That of the last fit, since the state does not keep the file."""
    rolling = unpack(store.cached("detector"))
    routes = rolling and rolling.model and rolling.model.routes
    return routes.routing if routes else None


def _scored(traffic: TrafficMatrix, settings: Settings, since: pd.Timestamp) -> Detection | None:
    try:
        with held_back():  # they would speak of a --since that nobody gave
            return detect_events(traffic, settings, since, keep_expected=True)
    except TmanomError:
        log.warning(
            "The state alone is not enough to score those bins again, so no score is shown."
        )
        return None
