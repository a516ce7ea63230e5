"""Spark jobs: one `spark-submit` entry point per file."""

import warnings

# The jobs pass only strings, numbers and timestamps through pandas, and are tested on pandas 3.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
