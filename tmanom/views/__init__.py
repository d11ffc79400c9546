"""Second views of the traffic, one a file."""
