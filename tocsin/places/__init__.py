"""Locates posts and events with an offline gazetteer, a geoparser and a weighted vote."""
