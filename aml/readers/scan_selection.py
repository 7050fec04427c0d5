"""Decide which discovered files make up the map, and which unreadable ones are errors."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from natsort import natsorted, ns

from aml.core.errors import InputError
from aml.readers.discovery import DiscoveredFiles
from aml.readers.filename_filter import get_name_style
from aml.readers.parsed_scan import ParsedScan, label_scans
from aml.readers.parsing import ParsedScans, ScanParser
from aml.readers.site_matching import MatchOptions, MatchResult, SiteMatch, match_scans


def select_scans(
    files: DiscoveredFiles, parser: ScanParser, options: MatchOptions
) -> tuple[SiteMatch, ParsedScans]:
    """Parse and match as many of `files` as the map needs. Raises the most specific error."""
    [first_path, *other_paths] = files.paths.values()
    if other_paths or (files.is_directory and _is_one_site(first_path, parser, options)):
        parsed, result = _match_directory(files.paths, parser, options)
    else:
        parsed, result = _match_map_file(first_path, parser, options)
    if error := _find_read_error(files, parsed, result, options):
        raise error
    if isinstance(result, InputError):
        raise result
    unreadable = {str(name): str(error).rstrip(".") for name, error in parsed.errors.items()}
    return result.add_skipped(files.skipped | parsed.skipped | unreadable), parsed


def _is_one_site(path: Path, parser: ScanParser, options: MatchOptions) -> bool:
    """A directory's only file may be the first scan of an aborted map, and not a whole map."""
    if not (options.sites and options.sites.ids and (scans := parser.parse_scan_file(path).scans)):
        return False
    result = match_scans(
        label_scans(PurePosixPath(path.name), scans), replace(options, method="id")
    )
    return isinstance(result, SiteMatch) and len(result.scans) == 1


def _match_map_file(
    path: Path, parser: ScanParser, options: MatchOptions
) -> tuple[ParsedScans, MatchResult]:
    scans, notes, error = parser.parse_map_file(path)
    if len(scans) == 1 and options.sites is None:
        error = InputError(f"{path.name} has one scan, but a map needs several.")
    elif len(scans) == 1 and options.sites and len(options.sites) > 1:
        error = InputError(f"{path.name} has 1 pattern, but there are {len(options.sites)} sites.")
    parsed = ParsedScans(label_scans(PurePosixPath(path.name), scans), notes=list(notes))
    return parsed, error or match_scans(parsed.scans, options)


def _match_directory(
    paths: Mapping[PurePosixPath, Path], parser: ScanParser, options: MatchOptions
) -> tuple[ParsedScans, MatchResult]:
    """Subdirectories and zips are parsed only if the top directory lacks some site's scan."""
    nested_paths = {name: path for name, path in paths.items() if len(name.parts) > 1}
    parsed = parser.parse_files({n: path for n, path in paths.items() if n not in nested_paths})
    if nested_paths and parsed.scans and options.sites:
        result = _match_preferred_group(parsed.scans, options)
        if isinstance(result, SiteMatch) and result.is_complete:
            reason = "the top directory has every site's scan"
            return parsed, result.add_skipped(dict.fromkeys(map(str, nested_paths), reason))
        if isinstance(result, InputError) and len(parsed.scans) >= len(options.sites):
            return parsed, result
    parsed += parser.parse_files(nested_paths, parsed.count_values())
    if not parsed.scans:
        return parsed, next(iter(parsed.errors.values()))
    indices = {name: index for index, name in enumerate(paths)}
    return parsed, _match_preferred_group(
        sorted(parsed.scans, key=lambda scan: indices[scan.file]), options
    )


def _match_preferred_group(scans: list[ParsedScan], options: MatchOptions) -> MatchResult:
    """Take the first complete match among single-scan files, multi-scan files, and both.

    If none is complete, take the result of the larger of the first two groups.
    """
    singles = [scan for scan in scans if scan.number is None]
    exports = [scan for scan in scans if scan.number is not None]
    if not singles or not exports:
        return match_scans(scans, options)
    larger = max(singles, exports, key=len)
    for group in (singles, exports, scans) if options.sites else ():
        result = match_scans(group, options)
        if result.is_complete if isinstance(result, SiteMatch) else group is singles is larger:
            break
    else:
        group, result = larger, match_scans(larger, options)
    if isinstance(result, InputError):
        return result
    used_files = {scan.file for scan in group}
    unused_names = (str(scan.file) for scan in scans if scan.file not in used_files)
    reasons = dict.fromkeys(unused_names, "the map is made from the other files")
    return result._replace(skipped=result.skipped | reasons)


def _find_read_error(
    files: DiscoveredFiles, parsed: ParsedScans, result: MatchResult, options: MatchOptions
) -> InputError | None:
    """Return the error of an unreadable zip or scan that the map may need.

    A scan is tolerated if it is empty, or if the instrument was stopped while writing it.
    """
    if options.sites and isinstance(result, SiteMatch) and result.is_complete:
        return None
    if files.archive_errors:
        return next(iter(files.archive_errors.values()))
    if isinstance(result, InputError):
        names = _filter_similar_names(parsed.errors, parsed.scans)
    else:
        scans = list(result.scans.values())
        names = [
            n for n in _filter_similar_names(parsed.errors, scans) if files.paths[n].stat().st_size
        ]
        if len(names) == 1 and _is_truncated_last_file(names[0], scans, files.paths):
            return None
    return parsed.errors[names[0]] if names else None


def _filter_similar_names(
    names: Collection[PurePosixPath], scans: list[ParsedScan]
) -> list[PurePosixPath]:
    styles = (
        {(scan.file.suffix, get_name_style(scan.file.stem)) for scan in scans} if names else set()
    )
    return [name for name in names if (name.suffix, get_name_style(name.stem)) in styles]


def _is_truncated_last_file(
    name: PurePosixPath, scans: list[ParsedScan], paths: Mapping[PurePosixPath, Path]
) -> bool:
    """Whether `name` sorts after every readable scan, and is smaller than each of them."""
    other_names = [scan.file for scan in scans]
    size = paths[name].stat().st_size
    is_smallest = all(size < paths[other].stat().st_size for other in other_names)
    return is_smallest and natsorted([name, *other_names], key=str, alg=ns.IGNORECASE)[-1] == name
