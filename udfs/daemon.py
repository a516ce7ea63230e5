"""PySpark's worker daemon, which preloads the workers' modules once, before it forks."""

import gc
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    # Each task makes Python reread the index of every archive on `sys.path`, which takes longer
    # than a small batch. These archives duplicate packages that pip has installed.
    archives = [entry for entry in sys.path if entry.endswith((".jar", "pyspark.zip", "-src.zip"))]
    sys.path[:] = [entry for entry in sys.path if entry not in archives]
    if not (find_spec("pyspark") and find_spec("py4j")):
        sys.path[:0] = archives
    for archive in archives:
        sys.path_importer_cache.pop(archive, None)

    from pyspark import daemon

    import tocsin.places.post_geocoder
    import tocsin.udfs.filter
    import tocsin.udfs.staging  # noqa: F401

    gc.freeze()  # Otherwise the collection after each task would touch, and copy, every page.
    daemon.manager()
