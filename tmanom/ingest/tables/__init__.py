"""Tables of traffic, as text or Parquet."""
