"""Asking servers, and reading what Prometheus answers."""
