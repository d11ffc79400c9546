"""Files of flow records: their formats and columns, and how DuckDB reads them."""
