"""Who and what is behind an event: its contributors, from flow records."""
