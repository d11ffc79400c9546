"""Small synthetic networks, and ways to disturb them."""

from functools import cache

import pandas as pd

from tmanom.study.synth import synthesize

START = pd.Timestamp("2026-01-05", tz="UTC")


@cache
def _network(nodes, days, step, seed):
    traffic, _ = synthesize(
        nodes=nodes, days=days, step=pd.Timedelta(step), seed=seed, incidents=0, start=START
    )
    names = dict(zip(traffic.nodes, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", strict=False))
    frame = traffic.to_frame().astype(float)
    frame.columns = [f"{names[origin]}->{names[target]}" for origin, target in traffic.flows]
    return frame


def network(nodes=6, days=10, step="15min", seed=1):
    """A wide table without incidents, whose nodes are A, B, C and so on."""
    return _network(nodes, days, step, seed).copy()


def at(day, hour=0):
    return START + pd.Timedelta(days=day, hours=hour)


def during(frame, start, length):
    return (frame.index >= start) & (frame.index < start + pd.Timedelta(length))


def total(frame):
    return frame.sum(axis=1).median()


def flows_from(frame, node):
    return [name for name in frame if name.startswith(f"{node}->")]


def flows_to(frame, node):
    return [name for name in frame if name.endswith(f"->{node}")]


def events_in(found, start, length):
    end = start + pd.Timedelta(length)
    return [event for event in found.events if event.start < end and event.end > start]


def lead(event):
    return str(event.flows[0].flow)
