"""Submission of Spark jobs, locally or to a Hadoop cluster, and checks of the deployment."""
