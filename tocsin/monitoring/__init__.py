"""Health checks, metrics, operational notices and the status file of a running stream."""
