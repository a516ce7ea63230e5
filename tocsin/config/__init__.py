"""The schema of `tocsin.toml`, its validation, and secret references."""
