"""Locate and create run directories."""

from itertools import count
from pathlib import Path

RUNS_DIRECTORY = Path("runs")
STORE_FILE_NAME = "run.sqlite"


def resolve_store_path(path: str | Path) -> Path:
    """Return the store's file, given either that file or the run's directory."""
    path = Path(path)
    return path / STORE_FILE_NAME if path.is_dir() or not (path.suffix or path.exists()) else path


def create_numbered_directory(parent: Path, name: str) -> Path:
    """Create the first of `name-1`, `name-2`, … that does not exist in `parent`."""
    for number in count(1):
        try:
            (directory := parent / f"{name}-{number}").mkdir(parents=True)
        except FileExistsError:
            if not parent.is_dir():
                raise
        else:
            break
    return directory


def list_run_directories(parent: Path) -> list[Path]:
    """Return the run directories in `parent`, most recently modified first."""
    stores = sorted(parent.glob(f"*/{STORE_FILE_NAME}"), key=lambda store: -store.stat().st_mtime)
    return [store.parent for store in stores]
