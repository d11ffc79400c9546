"""Flow records, from files or ClickHouse: their columns, the SQL that sums them, and the matrix."""
