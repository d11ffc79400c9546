"""Find anomalies in a network's traffic matrix."""
