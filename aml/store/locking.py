"""The file lock that limits a run to one writer."""

from pathlib import Path

from filelock import FileLock, Timeout


def create_writer_lock(path: Path) -> FileLock:
    """The OS releases this lock when its process exits. Without `flock`, it is a marker file."""
    return FileLock(f"{path}.lock", timeout=0.3, thread_local=False)


def has_writer(path: Path) -> bool:
    try:
        with create_writer_lock(path).acquire(timeout=0):
            return False
    except OSError as error:  # a read-only directory cannot have a writer
        return isinstance(error, Timeout)
