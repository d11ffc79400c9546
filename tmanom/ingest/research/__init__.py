"""The formats of the public research sets."""
