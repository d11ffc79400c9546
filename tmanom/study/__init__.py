"""Synthetic traffic, injected incidents, sweeps, evaluation and explanation."""
