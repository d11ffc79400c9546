"""How much the verdicts on a week depend on the number of components, and on the aim."""

from itertools import combinations

from tmanom.pipeline import detect_events
from tmanom.study.flags import days_of, jaccard
from tmanom.study.variants import with_options

COMPONENTS = (2, 4, 8, 12, 20)
AIMS = (0.5, 2, 8)


def _detected(trial, **options):
    return detect_events(trial.traffic, with_options(trial.settings, **options), trial.since)


def worst_overlap(week, method):
    trial = week.trial("abrupt", method=method, refit="never")
    flags = [_detected(trial, components=count).scores["flag"].to_numpy() for count in COMPONENTS]
    return f"{min(jaccard(*pair) for pair in combinations(flags, 2)):.2f}"


def events_a_day(week):
    trial = week.trial("abrupt")
    runs = (_detected(trial, alarms_per_day=aim) for aim in AIMS)
    return ", ".join(f"{len(x.events) / days_of(len(x.scores), trial.traffic):.1f}" for x in runs)
