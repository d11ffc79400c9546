"""Whether a detected incident is told as one event of the right kind, and nothing more."""

from tmanom.study.evaluation.detectors import AFTERMATH

_RISES = ("spike", "ramp", "creep", "many-to-one", "one-to-many", "small-flood")


def right_kind(incident):
    if incident.kind not in _RISES:
        return "shift" if incident.kind == "shift" else "drop"
    if len(incident.flows) == 1:
        return "spike"
    return "one-to-many" if len({flow.origin for flow in incident.flows}) == 1 else "many-to-one"


def story(incident, events, untouched):
    """From the events during it or just after that list a flow of it, and are not real ones."""
    real = {(event.id, event.kind, event.peak_time) for event in untouched}
    told = [
        event
        for event in events
        if (event.id, event.kind, event.peak_time) not in real
        and event.start < incident.end + AFTERMATH
        and event.end > incident.start
        and any(culprit.flow in incident.flows for culprit in event.flows)
    ]
    during = [event for event in told if event.start < incident.end]
    marks = {
        "one_event": len(during) == 1,
        "right_kind": any(event.kind == right_kind(incident) for event in during),
        "quiet_recovery": len(during) == len(told),
    }
    marks["told_well"] = all(marks.values())
    if incident.kind == "spike" and during:
        strongest = max(during, key=lambda event: event.peak_score)
        marks["size_error"] = abs(strongest.size_bps / incident.size_bps - 1)
    return marks
