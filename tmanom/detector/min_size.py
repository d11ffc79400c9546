"""The least change that is worth an event."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tmanom.errors import UsageError
from tmanom.ingest.parsing.units import parse_rate
from tmanom.traffic.measures import Measure

_COUNT = re.compile(r"(\d*\.?\d+) *([kKMG]?) *(p|pkts?|packets|f|flows)(?:ps|/s)")
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


@dataclass(frozen=True)
class MinSize:
    """A rate binds its own measure alone, so that one in bits hides no flood."""

    rates: dict[Measure, float] = field(default_factory=dict)
    share: float = 0.0  # of each measure's usual total

    @classmethod
    def parse(cls, text: str, flag: str) -> MinSize:
        """Such as `200M`, `2%` or `200M,50kpps,2kfps`."""
        rates: dict[Measure, float] = {}
        share = 0.0
        # A comma after a digit may be a decimal one, so it parts nothing.
        for part in re.split(r"(?<!\d),", text):
            if match := re.fullmatch(r"(\d*\.?\d+) *%", part.strip()):
                share = float(match[1]) / 100
            elif match := _COUNT.fullmatch(part.strip()):
                measure: Measure = "packets" if match[3].startswith("p") else "flows"
                rates[measure] = float(match[1]) * _PREFIXES[match[2]]
            else:
                try:
                    rates["bits"] = parse_rate(part, flag)
                except UsageError:
                    raise UsageError(
                        f"{flag}: {text!r} is not a size. Write one such as 2.5%, 200M or 50kpps."
                    ) from None
        return cls(rates, share)

    def __bool__(self) -> bool:
        return bool(self.share or any(self.rates.values()))

    def least(self, measure: Measure, total: float) -> float:
        return max(self.rates.get(measure, 0.0), self.share * total)
