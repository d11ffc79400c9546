"""From timed readings to the regular grid of a traffic matrix."""
