"""Sources of live posts: a collector for each service, and the replay of recordings."""
