"""Unattended detection: stored state and the tick."""
