"""Discovers stories: events that belong to no predefined topic.

Each method is a module with `discover_stories(corpus)`, which returns the best story first.
`Corpus.from_table` takes posts in memory, and `external_sort.read_corpus` a recording of any size.
"""
