"""File access for a home: one protocol, with a local and an HDFS implementation."""
