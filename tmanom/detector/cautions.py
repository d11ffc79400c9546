"""Settings that are valid, but will not do what their user likely meant."""

from collections.abc import Iterator

import pandas as pd

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration, format_rate

_LONGEST_STEP = pd.Timedelta(hours=3)
_LEAST_RATE = 1000


def cautions(traffic: TrafficMatrix, settings: Settings, *, is_review: bool) -> Iterator[str]:
    options, usual = settings.options, DetectOptions()
    if options.limit == "calibrated" and options.confidence != usual.confidence:
        yield "--confidence applies only with --limit jackson-mudholkar or box."
    if options.limit != "calibrated" and options.alarms_per_day != usual.alarms_per_day:
        yield "--alarms-per-day applies only with --limit calibrated."
    if 0 < settings.min_rate < _LEAST_RATE:
        yield f"--min-size is only {format_rate(settings.min_rate)}. Did you leave out M, G or %?"
    if options.method == "pca":
        if options.views != usual.views:
            yield "--views does not apply to pca, which has one view."
        if len(traffic.flows) == 1:
            yield "pca can flag nothing in a single flow. Use --method cca."
    elif traffic.step > _LONGEST_STEP:
        yield (
            f"Bins of {format_duration(traffic.step)} are long enough for nights and weekends "
            "to look like anomalies. Export bins of an hour or less."
        )
    # Under --since, only the end of the file has been read.
    for start, end in settings.excluded:
        if start >= traffic.end or (is_review and end <= traffic.start):
            yield f"--exclude: the window at {start.isoformat()} lies outside the traffic."
