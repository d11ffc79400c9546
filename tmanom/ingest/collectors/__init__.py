"""Traffic from flow collectors and from Prometheus and ClickHouse servers."""
