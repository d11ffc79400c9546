"""The numbers by which link loads are set against flow records."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True, kw_only=True)
class LoadParameters:
    """A share lies between 0 and 1. Deviations are multiples of a link's noise."""

    # Each link's bias and noise are medians of this long: past a weekend, yet near the present.
    calibration: timedelta = timedelta(days=3)
    # Share of the mean load that is added to each, so that an idle link is no exact witness.
    load_floor: float = 0.001
    # Share of its routed load under which a link is down, and so tells nothing of its bias.
    empty_share: float = 0.01
    # Share of its load. No counter is trusted to agree with the records more closely.
    least_noise: float = 0.01
    # The loads must have followed the flows for this long before a change, to judge it.
    lead_in: timedelta = timedelta(minutes=90)
    # Share of their usual agreement that they must show in that time.
    least_agreement: float = 1 / 3
    # Deviations that confirm a change, or keep a mismatch open.
    plain: float = 3.0
    # Deviations that deny a change or open a mismatch. To play an outage down is the worse mistake.
    certain: float = 5.0
    # Shares of a recorded change that the links show: over the one it is real, under the other not.
    real_share: float = 2 / 3
    fault_share: float = 1 / 3
    # A real change of this long confirms an event, even if the rest of it was a collector's fault.
    real_for: timedelta = timedelta(minutes=30)
    # Share of the largest change, under which a link is not listed and a bin is not weighed.
    minor_share: float = 1 / 3
