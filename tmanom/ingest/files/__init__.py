"""Paths, archives and compression: from what a user names to open files."""
