"""Readers that turn files and servers into a traffic matrix."""
