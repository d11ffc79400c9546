"""Units of traffic. A small b is a bit, a capital B a byte."""

import re
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.limits import MAX_HEADING
from tmanom.traffic.measures import Measure

_UNIT = re.compile(
    r"(?P<prefix>[kmgtp]i?|kilo|mega|giga|tera)?\s*(?P<word>bits?|bytes?|octets?|b)"
    r"(?P<rate>[\s_]*(?:/|per|par|pro|p|[\s_])[\s_]*s(?:ec(?:onde?)?|ek(?:unde)?)?)?",
    re.IGNORECASE,
)
_COUNT_UNIT = re.compile(
    r"(?P<prefix>[kmg])?\s*(?:(?P<packets>packets?|pkts?|p)|flows?|fl?)"
    r"[\s_]*(?:/|per|p|[\s_])[\s_]*s(?:ec(?:ond)?)?",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"(.*)[(\[](?:in )?([^()\[\]]+)[)\]]")
# Not a bare B or GB, which may end the name of a node.
_APPENDED = re.compile(r"(.*[^\s_>-])[ _]+(\w+/\w+|[a-z]*(?:[bpf]ps|bytes|octets))", re.IGNORECASE)
_MAX_UNIT_WORDS = 4  # as in: mega bits per second
_QUALIFIER = re.compile(r"[ _-](?:total|sum|count|in|out|avg|mean|max)$", re.IGNORECASE)


class Unit(NamedTuple):
    bits: float
    is_rate: bool = True  # otherwise a volume: so much in one bin
    is_foreign: bool = False  # it counts something other than the measure that is being read
    is_timed: bool = False  # a volume that has been divided by its row's own seconds

    @property
    def needs_step(self) -> bool:
        return not (self.is_rate or self.is_timed)

    def to_bps(self, step: pd.Timedelta) -> float:
        """The factor that turns numbers in this unit, in bins of `step`, into bit/s."""
        return self.bits / step.total_seconds() if self.needs_step else self.bits


BPS = Unit(1.0)
BYTES = Unit(8.0, is_rate=False)


@lru_cache(maxsize=256)
def find_unit(text: str, measure: Measure = "bits") -> Unit | None:
    """The unit that `text` spells, such as `Mb/s` or `GiB`. `Unit.bits` counts that `measure`."""
    if measure == "bits":
        return _unit_of_bits(text)
    if match := _COUNT_UNIT.fullmatch(text.strip()):
        scale = 1000.0 ** ("kmg".index(match["prefix"].lower()) + 1) if match["prefix"] else 1.0
        return Unit(scale, is_foreign=bool(match["packets"]) != (measure == "packets"))
    unit = _unit_of_bits(text)
    return unit and unit._replace(is_foreign=True)


def _unit_of_bits(text: str) -> Unit | None:
    match = _UNIT.fullmatch(text.strip())
    if not match:
        return None
    prefix, word, rate = (match["prefix"] or "").lower(), match["word"], match["rate"] or ""
    # In MBPS the capital B is only shouting; bytes are written MBps or MB/s.
    is_bytes = word.lower().startswith(("by", "o")) or (word == "B" and rate != "PS")
    base = 1024 if prefix[1:] == "i" else 1000
    scale = base ** ("kmgtp".index(prefix[0]) + 1) if prefix else 1
    return Unit(scale * (8.0 if is_bytes else 1.0), is_rate=bool(rate))


def parse_unit(text: str | None, default: Unit = BPS) -> Unit:
    """The value of --unit."""
    if text is None:
        return default
    if unit := _unit_of_bits(text):
        return unit
    raise UsageError(
        f"--unit: {text!r} is not a unit of traffic. "
        "Write a rate such as bit/s, Mb/s or kB/s, or a volume a bin such as bytes."
    )


def split_unit(heading: str, measure: Measure = "bits") -> tuple[str, Unit | None]:
    """`A->B (Mb/s)` or `A->B_mbps` as the name and its unit."""
    pattern = _BRACKETED if heading.endswith((")", "]")) else _APPENDED
    match = pattern.fullmatch(heading) if len(heading) <= MAX_HEADING else None
    unit = find_unit(match[2], measure) if match else None
    return (match[1].strip(), unit) if match and unit else (heading, None)


def unit_in(heading: str, measure: Measure = "bits") -> Unit | None:
    """The unit in a heading such as `bytes_total`, `rateMbps` or `Traffic (Gb/s)`."""
    words = re.split(r"[_ -]|(?<=[a-z]{2})(?=[A-Z])", _QUALIFIER.sub("", heading))
    words = words[-_MAX_UNIT_WORDS:]
    units = (find_unit(" ".join(words[first:]), measure) for first in range(len(words)))
    return next(filter(None, units), None) or split_unit(heading, measure)[1]


def parse_rate(text: str, flag: str = "rate") -> float:
    """`200M`, `1.2 Gb/s` or `5e8` in bit/s, given as the value of `flag`."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e[+-]?\d\d?)?|\.\d+)\s*(.*)", text.strip(), re.IGNORECASE)
    unit = (find_unit(match[2]) or find_unit(match[2] + "bit/s")) if match else None
    if match and unit and unit.is_rate:
        return float(match[1]) * unit.bits
    raise UsageError(f"{flag}: {text!r} is not a rate. Write one such as 200M or 1.5Gb/s.")
