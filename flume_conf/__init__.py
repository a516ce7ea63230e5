"""Flume agents, which carry posts to the landing directory on HDFS."""
