"""Describe what is read from a scan file, a site table or a library."""

from dataclasses import replace
from pathlib import Path

from aml.datasets.source import Source
from aml.readers.parsing import ScanParser
from aml.readers.site_matching import NoSitesError
from aml.readers.tables.sites import read_site_table
from aml.reports.inspection import Inspection, inspect_library, inspect_pattern, inspect_sites


def inspect_source(source: Source, scan_path: Path | None = None) -> Inspection:
    """`source` may be partial. `scan_path` replaces its patterns, and may hold a single scan."""
    path = scan_path or (Path(source.patterns) if source.patterns else None)
    if path and (scan_path or not source.compositions):
        poni = Path(source.poni) if source.poni else None
        parser = ScanParser(source.unit, source.wavelength, poni)
        if pattern := parser.read_single_pattern(path):
            return inspect_pattern(pattern, path.name)
    if source.compositions and not path:
        table = read_site_table(source.compositions, source.columns)
        return inspect_sites(table, Path(source.compositions).name)
    source = replace(source, patterns=str(path.resolve()) if path else None).resolve_library()
    try:
        return inspect_library(source.load())
    except NoSitesError:  # inspection needs no site coordinates
        return inspect_library(replace(source, match="order").load())
