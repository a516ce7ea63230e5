"""Cached search and aggregation over the stored posts."""
