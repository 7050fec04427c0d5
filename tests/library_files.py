"""Write a library as input files."""

import numpy as np
import pandas as pd


def write_library(library, directory):
    """Write sites.csv, scans/*.xy and any labels.csv. Return the paths of sites.csv and scans."""
    (scan_directory := directory / "scans").mkdir(parents=True)
    table = pd.DataFrame(library.compositions, columns=library.elements)
    table.to_csv(directory / "sites.csv", index_label="id", float_format="%.6g")
    for site, pattern in enumerate(library.patterns):
        points = np.column_stack([library.axis, pattern])
        np.savetxt(scan_directory / f"scan_{site}.xy", points, "%.4f %g", header="2theta intensity")
    if library.labels is not None:
        pd.DataFrame({"phase": library.labels}).to_csv(directory / "labels.csv", index=False)
    return directory / "sites.csv", scan_directory
