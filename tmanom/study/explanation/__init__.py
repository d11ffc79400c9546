"""One event in depth: its traffic against what was normal, and the events around it."""
