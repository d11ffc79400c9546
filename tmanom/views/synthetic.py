"""The `synthetic` view: smooth daily and weekly cycles, fitted to the traffic."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.views.clock import ClockView

_HARMONICS = np.arange(1.0, 4)


def synthetic_view(days: Floats) -> Floats:
    """A function of the clock alone, so it holds no incident."""
    cells = days.reshape(days.shape[0] * days.shape[1], days.shape[2])
    time, known = np.arange(len(cells)) / days.shape[1], ~np.isnan(cells).any(axis=1)
    has_a_week = np.ptp(time[known]) > 6
    cycles_a_day = np.append(_HARMONICS, _HARMONICS / 7) if has_a_week else _HARMONICS
    angles = 2 * np.pi * np.outer(time, cycles_a_day)
    waves = np.column_stack([np.ones(len(time)), np.cos(angles), np.sin(angles)])
    view: Floats = waves @ np.linalg.lstsq(waves[known], cells[known], rcond=1e-3)[0]
    return view.reshape(days.shape)


SYNTHETIC = ClockView(synthetic_view)
