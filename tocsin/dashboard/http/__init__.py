"""HTTP concerns of the dashboard: authentication, validation and serialization."""
