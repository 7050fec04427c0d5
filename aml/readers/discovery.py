"""Stage 1 of reading a library: list the files that may hold scans, without parsing any."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.readers.archives import InputFiles, is_archive, open_input_files
from aml.readers.directory_listing import is_note
from aml.readers.scans import SUFFIXES
from aml.readers.stacks.containers import STACK_SUFFIXES

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class DiscoveredFiles:
    """`paths` has the location of each file by its relative name, in natural order."""

    paths: dict[PurePosixPath, Path]
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by relative name
    archive_errors: dict[PurePosixPath, InputError] = field(default_factory=dict)
    is_directory: bool = False  # or a zip


@contextmanager
def discover_scan_files(path: Path, excluded: list[Path]) -> Iterator[DiscoveredFiles]:
    """Yield at least one file. Those extracted from zips exist only within the block.

    `excluded` are the user's tables and calibration, which may lie among the scans.
    """
    if not (path.is_dir() or is_archive(path)):
        yield DiscoveredFiles({PurePosixPath(path.name): path})
        return
    with open_input_files(path, excluded) as inputs:
        files = _select_scan_files(inputs, {file.name for file in excluded})
        if not files.paths:
            source = path if path.is_dir() else path.name
            contents = f" It has {format_list(list(files.skipped))}." if files.skipped else ""
            message = f"{source} has no scan files ({', '.join(SUFFIXES)}).{contents}"
            raise next(iter(files.archive_errors.values()), InputError(message))
        yield files


def _select_scan_files(inputs: InputFiles, excluded_names: set[str]) -> DiscoveredFiles:
    paths, skipped, workbooks = {}, {}, []
    for name, path in inputs.paths.items():
        suffix = name.suffix.lower()
        if name.name in excluded_names:
            skipped[str(name)] = "it has the same name as the table"
        elif suffix in (*SUFFIXES, *STACK_SUFFIXES) and not is_note(name):
            paths[name] = path
        elif suffix != ".poni":  # the detector images beside it use it
            skipped[str(name)] = "it is not a supported scan file"
            if suffix in WORKBOOK_SUFFIXES:
                workbooks.append(name)
    if not paths and len(workbooks) == 1:
        paths[workbooks[0]] = inputs.paths[workbooks[0]]
        del skipped[str(workbooks[0])]
    skipped |= dict.fromkeys(map(str, inputs.duplicates), "it is a copy of another file")
    skipped |= {str(name): str(error).rstrip(".") for name, error in inputs.archive_errors.items()}
    return DiscoveredFiles(paths, skipped, inputs.archive_errors, is_directory=True)
