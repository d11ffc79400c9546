"""From flagged bins to events: grouping, culprits, kinds and data faults."""
