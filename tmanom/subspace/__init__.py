"""Subspace methods as plain array maths, with no notion of networks."""
