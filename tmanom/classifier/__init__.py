"""Naming events: training, validation and labelling. `tmanom.classify` is the function."""
