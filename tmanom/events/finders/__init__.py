"""Finders say what began in a bin. They keep no state, and never close anything."""
