"""Text processing shared by all methods: tokenizing, near-duplicates and sanitizing."""
