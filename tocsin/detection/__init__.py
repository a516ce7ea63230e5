"""Detects events as bursts in the per-topic counts of scored posts."""
