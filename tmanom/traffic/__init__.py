"""The traffic matrix, its routing, and the quantities that describe them."""
