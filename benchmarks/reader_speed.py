"""Speed of reading a directory of scans, uncached and cached, compared with numpy.loadtxt."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from common import measure_median_seconds, print_metric, write_library

import aml

if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        table, scan_directory = write_library(
            aml.simulate_library(2000, points=4000, seed=5), Path(directory)
        )

        def read_with_empty_cache():
            os.environ["AML_CACHE_DIR"] = mkdtemp(dir=directory)
            aml.read_library(table, scan_directory)

        loadtxt_seconds = measure_median_seconds(
            lambda: [np.loadtxt(file) for file in sorted(scan_directory.iterdir())], 3
        )
        uncached_seconds = measure_median_seconds(read_with_empty_cache, 3)
        cached_seconds = measure_median_seconds(lambda: aml.read_library(table, scan_directory), 3)
    print_metric("2,000 files of 4,000 points: numpy.loadtxt (s)", loadtxt_seconds)
    print_metric("aml.read_library, the first time, with writing its cache (s)", uncached_seconds)
    print_metric("Ratio", uncached_seconds / loadtxt_seconds, 1, at_most=True)
    print_metric("aml.read_library again (s)", cached_seconds)
