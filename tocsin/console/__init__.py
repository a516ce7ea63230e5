"""Command-line options and table output, shared by the commands and the Spark jobs."""
