"""The public sets, and the weeks of them that tune.py fits the detector's numbers on.

TMANOM_DATA names their folder, data/public by default; data/README.md says how to fill it.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tmanom.detector.options import DetectOptions
from tmanom.ingest.options import ReadOptions
from tmanom.pipeline import load
from tmanom.study.evaluation.trial import Trial

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("TMANOM_DATA") or ROOT / "data/public")
FILES = {
    "Abilene": "abilene-2004.parquet",
    "GÉANT": "geant-2005.parquet",
    "CESNET": "cesnet-2023-bits.parquet",
}
BACKBONES = ("Abilene", "GÉANT")
TOPOLOGIES = {"Abilene": "abilene-links.*", "GÉANT": "geant-links.*"}
COUNTS = {"packets": "cesnet-2023-packets.parquet", "flow_counts": "cesnet-2023-flows.parquet"}
SEEDS = (0, 1, 2)
TUNING_SEEDS = (1000, 1001, 1002)
# For each seed and week, so that both backbones get about as many incidents.
_ROUNDS = {"Abilene": 4, "GÉANT": 1, "CESNET": 1}


class Week(NamedTuple):
    network: str
    split: str
    since: str  # the first day scored; up to 14 days before it are history
    days: int = 7

    def rounds(self, suite):
        """Subtle incidents, and those that should page, stand over twice as far apart."""
        return _ROUNDS[self.network] * (2 if suite in ("subtle", "pages") else 1)

    def trial(self, suite, **options):
        """As `tmanom evaluate FILE --since ... --until ... --suite ...` makes it."""
        files = {"measures": COUNTS, "links": {"routing": TOPOLOGIES.get(self.network)}}
        reading = ReadOptions(**{flag: path(name) for flag, name in files.get(suite, {}).items()})
        until = str(pd.Timestamp(self.since) + pd.Timedelta(days=self.days))
        source = [path(FILES[self.network])]
        return Trial.of(*load(source, reading, DetectOptions(**options), self.since, until), suite)


def _weeks(network, split, year, days):
    return [Week(network, split, f"{year}-{day}") for day in days.split()]


OTHER, TUNING = "other", "tuning"
WEEKS = [
    Week("Abilene", OTHER, "2004-03-04", days=4),
    *_weeks("GÉANT", OTHER, 2005, "01-30 02-20 02-27 03-06 03-13"),
    *_weeks("CESNET", OTHER, 2023, "12-06 12-17"),
    Week("Abilene", TUNING, "2004-03-08"),
    *_weeks("GÉANT", TUNING, 2005, "01-16 01-23 02-06 02-13"),
    *_weeks("CESNET", TUNING, 2023, "11-13 11-24"),
]
# Pages are counted over one unbroken run, as a monitor makes: a repeat of last week's is no page.
RUNS = [
    Week("Abilene", "whole", "2004-03-08"),
    Week("GÉANT", "whole", "2005-01-16", days=63),
    Week("CESNET", "whole", "2023-11-13", days=42),
]


def weeks_of(networks=BACKBONES, splits=(OTHER, TUNING)):
    return [week for week in WEEKS if week.network in networks and week.split in splits]


def path(pattern):
    found = min(DATA.glob(pattern), default=None)
    return found or sys.exit(f"{DATA / pattern} is missing. data/README.md says how to make it.")
