"""The multi-view detector behind `cca` and `deep-cca`; docs/methods.md has its formulas."""
