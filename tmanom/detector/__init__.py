"""Expected traffic, the Q statistic, its limits and the rolling fit."""
