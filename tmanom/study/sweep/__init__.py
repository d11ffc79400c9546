"""How much the verdicts depend on components, limit and aggregation."""
