"""Labelled events for a classifier, made by injecting incidents into the user's own traffic."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.detector.settings import Settings
from tmanom.events.event import Event
from tmanom.pipeline import detect_events
from tmanom.progress import track
from tmanom.study.incidents import KINDS, Incident, inject, possible_kinds
from tmanom.study.variants import with_options
from tmanom.traffic.matrix import TrafficMatrix

_INCIDENTS = 400
_MAX_ROUNDS = 20
_SPACING = pd.Timedelta(hours=4)
_KINDS = (*KINDS, "packet-flood", "scan")  # the event of a bulk transfer is that of a spike


def injected_examples(
    traffic: TrafficMatrix, settings: Settings, seed: int
) -> tuple[list[tuple[Event, str]], int]:
    """Each detected incident's event with its true kind, and how many incidents there were.

    They go into copies of the last `history` of the traffic, with a new draw for each copy.
    """
    measured = np.flatnonzero(traffic.present)[-traffic.bins_in(settings.history) :]
    recent = traffic.rows(int(measured[0]), len(traffic))
    spacing = max(_SPACING, 8 * traffic.step)
    # The limit must make room for the incidents, or only the very largest would pass it.
    budget = settings.options.alarms_per_day + pd.Timedelta(days=1) / spacing
    settings = with_options(settings, alarms_per_day=budget)
    rounds = min(math.ceil(_INCIDENTS * spacing / (len(measured) * traffic.step)), _MAX_ROUNDS)
    examples, injected, kinds = [], 0, possible_kinds(_KINDS, traffic.measures)
    for draw in track(range(rounds), "Injecting"):
        changed, incidents = inject(
            recent, seed=seed * _MAX_ROUNDS + draw, spacing=spacing, kinds=kinds
        )
        examples += events_of(incidents, detect_events(changed, settings).events)
        injected += len(incidents)
    return examples, injected


def events_of(incidents: Sequence[Incident], events: Sequence[Event]) -> list[tuple[Event, str]]:
    """For each incident that has one, the strongest event that peaks in it on one of its flows."""
    pairs = []
    for incident in incidents:
        own = [
            event
            for event in events
            if event.trace
            and incident.start <= event.peak_time < incident.end
            and any(culprit.flow in incident.flows for culprit in event.flows)
        ]
        if own:
            pairs.append((max(own, key=lambda event: event.peak_score), incident.kind))
    return pairs
