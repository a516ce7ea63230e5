"""The dashboard's request handlers."""
