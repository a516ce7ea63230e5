"""The multi-embedding CNN filter, which gives each post a topic and three probabilities."""
