"""Alerts for Alertmanager, which forgets one that is not sent again before its end."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tmanom.errors import UsageError
from tmanom.events.contributor import any_filter
from tmanom.monitor.state.notices import MAX_WAITING, Notice
from tmanom.monitor.status import Status
from tmanom.output.sinks.options import SinkOptions
from tmanom.traffic.quantities import format_rate

_PERIOD = pd.Timedelta(minutes=5)  # the least that ticks are taken to be apart
_PERIODS_AHEAD = 4
_NAMES = {"traffic": "TrafficAnomaly", "data": "TrafficDataFault"}


class Alertmanager:
    batch = MAX_WAITING

    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"(?i)https?://[^\s@?#]+", address):
            raise UsageError(
                "--alertmanager: write the address as http://HOST:9093. "
                "A user and password belong in ~/.netrc, where others cannot see them."
            )
        self._address = address.rstrip("/").removesuffix("/api/v2/alerts")
        self.name = f"Alertmanager at {self._address}"

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        now = pd.Timestamp.now("UTC").floor("s")  # Alertmanager's clock, even in a replay
        lease = now + _PERIODS_AHEAD * max(_PERIOD, status.checkpoint.step)
        alerts = [_alert(notice, lease, now) for notice in status.firing]
        unseen: set[str] = set()  # events whose present alert Alertmanager has never had
        for notice in notices:
            key = notice.event.id
            if notice.change == "closed":
                # An alert that arrives already resolved reaches nobody, so it fires for a while.
                end = now + _PERIOD if key in unseen else min(notice.event.end, now)
                alerts.append(_alert(notice, end, now))
                continue
            if notice.change == "updated":  # the alert that is firing has the new annotations
                continue
            if notice.replaced is not None and key not in unseen:
                # Other labels make another alert, so the one before it has to be ended.
                earlier = _alert(notice._replace(stage=notice.replaced), now, now)
                earlier["annotations"]["outcome"] = notice.change
                alerts.append(earlier)
            unseen.add(key)
        if alerts:
            from tmanom import web

            web.call("POST", f"{self._address}/api/v2/alerts", name=self.name, json=alerts)


def configured(options: SinkOptions) -> list[Alertmanager]:
    """Each member once, however often and in whichever form it is named."""
    members = {member.name: member for member in map(Alertmanager, options.alertmanager or ())}
    return list(members.values())


def _alert(notice: Notice, end: pd.Timestamp, now: pd.Timestamp) -> dict[str, Any]:
    from tmanom.output.events import largest_flows

    event, labels = notice.event, notice.labels | notice.stage
    if event.measure != "bits":  # another label would end the alerts that are open in an upgrade
        labels["measure"] = event.measure
    annotations = {
        "summary": event.summary,
        "flows": largest_flows(event),
        "size": format_rate(event.size, event.measure),
        "peak_score": f"{event.peak_score:.1f}",
        "filter": any_filter(event.contributors),
        "label": event.label,
        "outcome": event.outcome,
        "answers": "; ".join(event.answers),
        "url": event.url,
        "explain": notice.explain,
    }
    return {
        "labels": {"alertname": _NAMES[labels["category"]], "job": "tmanom", **labels},
        "annotations": {name: text for name, text in annotations.items() if text},
        "startsAt": min(event.start, now, end).isoformat(),
        "endsAt": end.isoformat(),
    } | ({"generatorURL": event.url} if event.url else {})
