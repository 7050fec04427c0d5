"""Persist the files and options of one browser tab beside the runs.

A stored run refers to its files by path, so an upload directory is immutable: adding or removing a
file creates a new directory of hard links.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from natsort import natsorted

from aml.core.errors import InputError
from aml.readers.archives import is_archive

_NAME_LENGTH = 20
_MAX_NAME_BYTES = 255  # NAME_MAX of common file systems
STORE_NAME_PATTERN = re.compile(rf"[0-9a-f]{{{_NAME_LENGTH}}}")


@dataclass(frozen=True)
class UploadStore:
    """Each slot, such as "patterns", holds uploaded files or a line of text."""

    root: Path
    name: str

    @classmethod
    def create(cls, root: Path) -> UploadStore:
        return cls(root, uuid4().hex[:_NAME_LENGTH])

    @property
    def index_path(self) -> Path:
        return self.root / f"{self.name}.json"

    @property
    def title(self) -> str:
        """The first file's name and the modification time, or "" if there is no file."""
        names = (
            name
            for slot in ("compositions", "patterns")
            for name in (Path(self.get_typed_path(slot)).name, *self.list_files(slot))
        )
        if name := next(filter(None, names), ""):
            return (
                f"{name}, {datetime.fromtimestamp(self.index_path.stat().st_mtime):%d %b %H:%M:%S}"
            )
        return ""

    def read_slots(self) -> dict[str, str]:
        return json.loads(self.index_path.read_bytes()) if self.index_path.exists() else {}

    def get_text(self, slot: str) -> str:
        return self.read_slots().get(slot, "")

    def set_text(self, slot: str, text: str) -> None:
        slots = {name: value for name, value in (self.read_slots() | {slot: text}).items() if value}
        self.root.mkdir(parents=True, exist_ok=True)
        (temporary_path := self.root / f".{uuid4().hex}").write_text(json.dumps(slots))
        temporary_path.replace(self.index_path)

    def get_directory(self, slot: str) -> Path | None:
        return self.root / digest / slot if (digest := self.get_text(slot)) else None

    def list_files(self, slot: str) -> dict[str, Path]:
        """Return the slot's files by relative name."""
        if (directory := self.get_directory(slot)) is None:
            return {}
        paths = natsorted(file for file in directory.rglob("*") if file.is_file())
        return {file.relative_to(directory).as_posix(): file for file in paths}

    def get_typed_path(self, slot: str) -> str:
        """Return the typed path that overrides uploads, without surrounding quotes."""
        return self.get_text(f"{slot}-path").strip().strip("\"'")

    def get_path(self, slot: str) -> Path | None:
        """Return the typed path, the only uploaded file, or the directory of several."""
        if typed_path := self.get_typed_path(slot):
            return Path(os.path.expanduser(typed_path))
        files = self.list_files(slot)
        return self.get_directory(slot) if len(files) > 1 else next(iter(files.values()), None)

    def set_files(self, slot: str, files: Mapping[str, bytes | Path]) -> None:
        """Replace the slot's files. Each value is new content, or the path of a stored file."""
        digest = hashlib.sha256(slot.encode())
        for name, content in sorted(files.items()):
            payload = content if isinstance(content, bytes) else str(content).encode()
            digest.update(name.encode() + b"\0" + hashlib.sha256(payload).digest())
        version_directory = self.root / digest.hexdigest()[:_NAME_LENGTH]
        if files and not (version_directory / slot).exists():
            version_directory.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".", dir=version_directory) as temporary_path:
                for name, content in files.items():
                    _write_file(Path(temporary_path, slot, name), content)
                Path(temporary_path, slot).rename(version_directory / slot)
        self.set_text(slot, version_directory.name if files else "")


def _write_file(target: Path, content: bytes | Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():  # on a case-insensitive file system
        raise InputError(f"Two of the files are called {target.name}.")
    if isinstance(content, bytes):
        target.write_bytes(content)
        return
    try:
        target.hardlink_to(content)
    except OSError:  # FAT and some network drives have no hard links
        shutil.copyfile(content, target)


def sanitize_upload_names(uploads: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    """Make each name a safe relative path, and strip a top directory that all of them share."""
    files: dict[tuple[str, ...], bytes] = {}
    for name, content in uploads:
        parts = (re.sub(r'[\x00-\x1f<>:"|?*]', "_", part) for part in re.split(r"[/\\]", name))
        safe_parts = tuple(part for part in parts if part.strip(". ")) or ("unnamed",)
        if any(len(part.encode()) > _MAX_NAME_BYTES for part in safe_parts):
            raise InputError(f"The name of {safe_parts[-1][:40]}… is too long for a file.")
        if files.setdefault(safe_parts, content) != content:
            raise InputError(f"Two of the files are called {name}. Upload their folder, or a zip.")
    is_wrapped = len({parts[0] for parts in files}) == 1 and min(map(len, files)) > 1
    return {
        "/".join(parts[1:] if is_wrapped else parts): payload for parts, payload in files.items()
    }


def rename_clashing_archives(
    uploads: Mapping[str, bytes], stored: Mapping[str, Path]
) -> dict[str, bytes]:
    """Number a zip that would replace a different one: macOS calls every zip `Archive.zip`."""
    renamed: dict[str, bytes] = {}
    for name, content in uploads.items():
        unique_name, number = name, 1
        while is_archive(Path(name)) and (
            unique_name in renamed
            or (unique_name in stored and stored[unique_name].read_bytes() != content)
        ):
            number += 1
            unique_name = f"{name[: -len('.zip')]} ({number}).zip"
        renamed[unique_name] = content
    return renamed


def list_upload_stores(root: Path) -> list[UploadStore]:
    """List the stores in `root`, most recently modified first."""
    index_paths = sorted(root.glob("*.json"), key=lambda index_path: -index_path.stat().st_mtime)
    return [
        UploadStore(root, file.stem)
        for file in index_paths
        if STORE_NAME_PATTERN.fullmatch(file.stem)
    ]
