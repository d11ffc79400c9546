"""Events from link loads alone."""
