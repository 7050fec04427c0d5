"""Expand the zip archives among the input files, within one limit on their total size."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from natsort import natsort_keygen, ns

from aml.core import limits
from aml.core.errors import InputError
from aml.readers.directory_listing import HIDDEN_PREFIXES, hash_file, list_relative_names
from aml.readers.text import check_file

_MAX_ARCHIVE_DEPTH = 3  # zips inside zips; an archive can contain itself
_natural_key = natsort_keygen(alg=ns.IGNORECASE)


@dataclass
class InputFiles:
    """Files by relative path. A zip counts as a directory: `first.zip/A1.xy`."""

    paths: dict[PurePosixPath, Path] = field(default_factory=dict)
    # Each zip member that is a byte-for-byte copy of a file in `paths`, with that file.
    duplicates: dict[PurePosixPath, PurePosixPath] = field(default_factory=dict)
    archive_errors: dict[PurePosixPath, InputError] = field(default_factory=dict)


def is_archive(path: Path | PurePosixPath) -> bool:
    return path.suffix.lower() == ".zip"


@contextmanager
def open_input_files(
    path: Path, excluded: list[Path], *, skip_outputs: bool = True
) -> Iterator[InputFiles]:
    """List a directory or a zip in natural order. Extracted files exist only within the block.

    `excluded` and `skip_outputs` are those of `list_relative_names`.
    """
    with TemporaryDirectory(prefix="aml-") as temporary_directory:
        expander = _Expander(Path(temporary_directory), excluded, skip_outputs)
        expander.add_directory(path if path.is_dir() else expander.extract(path), PurePosixPath())
        files = expander.files
        files.paths = {name: files.paths[name] for name in sorted(files.paths, key=_make_sort_key)}
        yield files


def _make_sort_key(name: PurePosixPath) -> tuple[Any, ...]:
    """Subdirectories come last. Zip names are ignored, so a split series stays in order."""
    directories = [part for part in name.parts[:-1] if not part.lower().endswith(".zip")]
    unzipped_name = "/".join([*directories, name.name])
    return bool(directories), _natural_key(unzipped_name), _natural_key(str(name))


@dataclass
class _Expander:
    temporary_directory: Path
    excluded: list[Path]
    skip_outputs: bool
    files: InputFiles = field(default_factory=InputFiles)
    extracted_bytes: int = 0
    extracted_count: int = 0
    # Files are hashed only when a later zip has a member with the same file name.
    unhashed: dict[str, list[PurePosixPath]] = field(default_factory=dict)
    originals: dict[tuple[str, str], PurePosixPath] = field(default_factory=dict)

    def add_directory(self, directory: Path, prefix: PurePosixPath, depth: int = 0) -> None:
        names = list_relative_names(directory, self.excluded, skip_outputs=self.skip_outputs)
        paths = {prefix / name: directory / name for name in sorted(names, key=_natural_key)}
        archives = {name: paths.pop(name) for name in list(paths) if is_archive(name)}
        unique_names = [name for name in paths if not self._record_duplicate(name, paths[name])]
        for name in unique_names:
            self.files.paths[name] = paths[name]
            self.unhashed.setdefault(name.name, []).append(name)
        for name, archive in archives.items():
            try:
                limits.check_limit(
                    depth + 1, _MAX_ARCHIVE_DEPTH, f"levels of nested zips in {name}"
                )
                self.add_directory(self.extract(archive), name, depth + 1)
            except InputError as error:
                self.files.archive_errors[name] = error

    def _record_duplicate(self, name: PurePosixPath, path: Path) -> bool:
        """Detect a copy of an earlier file, as when a zip lies beside its extracted contents."""
        if (earlier_names := self.unhashed.get(name.name)) is None:
            return False
        while earlier_names:
            earlier = earlier_names.pop()
            self.originals[name.name, hash_file(self.files.paths[earlier])] = earlier
        if original := self.originals.get((name.name, hash_file(path))):
            self.files.duplicates[name] = original
        return original is not None

    def extract(self, path: Path) -> Path:
        """Extract a zip, and return the innermost directory that holds all of its files."""
        check_file(path, limits.MAX_TABLE_FILE_BYTES)
        directory = Path(mkdtemp(dir=self.temporary_directory)) / path.name
        try:
            with zipfile.ZipFile(path) as archive:
                self._extract_members(archive, directory)
        except InputError:
            raise
        except Exception as error:  # corruption, encryption and unknown methods share no type
            raise InputError(
                f"{path.name} cannot be extracted: it is corrupt or password-protected."
            ) from error
        while True:
            entries = [e for e in directory.iterdir() if not e.name.startswith(HIDDEN_PREFIXES)]
            if len(entries) != 1 or not entries[0].is_dir():
                return directory
            directory = entries[0]

    def _extract_members(self, archive: zipfile.ZipFile, directory: Path) -> None:
        """`zipfile` reads no more than a member's declared size. Links become regular files."""
        members = [member for member in archive.infolist() if not member.is_dir()]
        count = self.extracted_count + len(members)
        size = self.extracted_bytes + sum(member.file_size for member in members)
        source = f"{directory.name}{' and the zips before it' if self.extracted_count else ''}"
        limits.check_limit(count, limits.MAX_FILES, f"files in {source}")
        limits.check_limit(size, limits.MAX_TABLE_FILE_BYTES, f"extracted bytes in {source}")
        self.extracted_count, self.extracted_bytes = count, size
        directory.mkdir()
        for member in members:
            target = (directory / member.filename.replace("\\", "/")).resolve()
            if not target.is_relative_to(directory.resolve()):
                raise InputError(f"{directory.name} has a file outside itself, {member.filename}.")
            if target.exists():
                raise InputError(f"{directory.name} has two files called {member.filename}.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as compressed, target.open("wb") as extracted:
                shutil.copyfileobj(compressed, extracted)
