"""Schedules, whose tasks run `tocsin` commands."""
