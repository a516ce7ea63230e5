"""Reads official reports, and matches them with events and posts."""
