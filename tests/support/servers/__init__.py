"""Real Hadoop, Hive, Flume, Sqoop and SQL servers, each on loopback with a small heap."""
