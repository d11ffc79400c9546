"""Flow records summed by bin, from files or from ClickHouse, and the matrix made of the sums."""
