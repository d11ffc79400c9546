"""Times, numbers, units and names, as people and programs spell them."""
