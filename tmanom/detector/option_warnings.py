"""Settings that are valid, but will not do what their user likely meant."""

from collections.abc import Iterator

from tmanom.detector.method import method_named
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_rate

_MIN_RATE = 1000


def option_warnings(
    traffic: TrafficMatrix, settings: Settings, *, is_review: bool
) -> Iterator[str]:
    options, usual = settings.options, DetectOptions()
    if options.limit == "calibrated" and options.confidence != usual.confidence:
        yield "--confidence applies only with --limit jackson-mudholkar or box."
    if options.limit != "calibrated" and options.alarms_per_day != usual.alarms_per_day:
        yield "--alarms-per-day applies only with --limit calibrated."
    if 0 < (least := settings.min_size.rates.get("bits", 0)) < _MIN_RATE:
        yield f"--min-size is only {format_rate(least)}. Did you leave out M, G or %?"
    method = method_named(options.method)
    if not method.has_views and options.views != usual.views:
        yield f"--views does not apply to {options.method}, which has one view."
    yield from method.warnings(traffic)
    # Under --since, only the end of the file has been read.
    for start, end in settings.excluded:
        if start >= traffic.end or (is_review and end <= traffic.start):
            yield f"--exclude: the window at {start.isoformat()} lies outside the traffic."
