"""Prometheus and ClickHouse servers."""
