"""Set up a run's watched directory, and write the table of pending sites."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from aml.campaign.record import Record
from aml.datasets.source import Source
from aml.instruments.watched_directory import WatchedFolder
from aml.readers.directory_listing import list_scan_files
from aml.readers.property_files import PropertyReader
from aml.readers.tables.sites import read_site_table
from aml.reports.maps import build_site_table
from aml.reports.output_files import encode_csv, write_file


def _list_input_files(source: Source, prior: str | None) -> list[Path]:
    return [Path(file) for file in (source.compositions, source.labels, prior) if file]


def find_existing_scans(source: Source, prior: str | None) -> list[Path]:
    """Return the scan files that already exist in the watched directory."""
    if not (files := list_scan_files(Path(str(source.watch)), _list_input_files(source, prior))):
        return []
    reader = PropertyReader(read_site_table(str(source.compositions), source.columns).sites)
    return [file for file in files if not reader.is_property_file(file)]


def create_directory_watcher(
    record: Record,
    output_directory: Path,
    announce: Callable[[list[int]], None] | None = None,
    **options: Any,
) -> WatchedFolder:
    """Create a watcher that updates `next_sites.csv`. `options` are passed to `WatchedFolder`."""
    sites, source = record.sites, record.notes.source
    assert source is not None and source.watch

    def write_request(pending_sites: list[int]) -> None:
        attempts = [record.journal.attempt_counts.get(site, 0) + 1 for site in pending_sites]
        ids = [sites.names[site] for site in pending_sites]
        table = build_site_table(sites, pending_sites).assign(id=ids, attempt=attempts)
        write_file(output_directory / "next_sites.csv", encode_csv(table))
        if announce:
            announce(pending_sites)

    return WatchedFolder(
        Path(source.watch),
        sites,
        on_request=write_request,
        poni=Path(source.poni) if source.poni else None,
        ignored=_list_input_files(source, record.plan.prior),
        **record.plan.get_given_options("site_timeout", "settle") | options,
    )
