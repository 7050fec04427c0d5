"""A job's state, stored in its directory. The job writes it, and pages read it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from filelock import FileLock, Timeout

from aml.core.errors import StoreError

JobState = Literal["running", "done", "failed", "cancelled", "interrupted"]
METADATA_FILE, _CANCEL_FILE, _LOCK_FILE = ".job.json", ".cancel", ".lock"
FORMAT_VERSION = 2
_PROGRESS_INTERVAL_SECONDS = 0.2
JobFunction = Callable[[Path, Callable[..., None]], None]


@dataclass(frozen=True)
class Job:
    """`metadata` has format_version, kind, title, key and started.

    The worker adds done, total and stage. Finally the app adds outcome, and any error.
    """

    directory: Path

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def metadata(self) -> dict[str, Any]:
        return json.loads((self.directory / METADATA_FILE).read_bytes())

    @property
    def title(self) -> str:
        return self.metadata["title"]

    @property
    def lock(self) -> FileLock:
        """The app that started the worker holds this lock until the worker exits."""
        return FileLock(self.directory / _LOCK_FILE, blocking=False, thread_local=False)

    @property
    def state(self) -> JobState:
        if outcome := self.metadata.get("outcome"):
            return outcome
        if self.is_cancelled:
            return "cancelled"
        try:
            with self.lock:
                return self.metadata.get("outcome", "interrupted")
        except Timeout:
            return "running"

    def update_metadata(self, **changes: Any) -> None:
        metadata = self.metadata if (self.directory / METADATA_FILE).exists() else {}
        (temporary_file := self.directory / f".{uuid4().hex}").write_text(
            json.dumps(metadata | changes)
        )
        temporary_file.replace(self.directory / METADATA_FILE)

    @property
    def is_cancelled(self) -> bool:
        """Deleting the directory cancels the job too."""
        return (self.directory / _CANCEL_FILE).exists() or not self.directory.exists()

    def cancel(self) -> None:
        (self.directory / _CANCEL_FILE).touch()

    def get_format_version(self) -> int:
        """Format 1 recorded no version. Raises `StoreError` for an unsupported one."""
        version = self.metadata.get("format_version", 1)
        if version not in range(1, FORMAT_VERSION + 1):
            raise StoreError(
                f"{self.name} has format version {version!r}, but this aml reads versions 1 to"
                f" {FORMAT_VERSION}. Upgrade aml to open it. Its files are in {self.directory}."
            )
        return version


class _ProgressCallback:
    """Records the `done` and `total` counts, and optionally the `stage`, at a limited rate."""

    def __init__(self, job: Job) -> None:
        self._job, self._next_write_time = job, 0.0

    def __call__(self, done: int, total: int, stage: str | None = None) -> None:
        if stage or done == total or time.monotonic() > self._next_write_time:
            self._job.update_metadata(
                done=int(done), total=int(total), **{"stage": stage} if stage else {}
            )
            self._next_write_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS


def run_job_function(work: JobFunction, job: Job) -> None:
    """The task that a job's worker process runs."""
    work(job.directory, _ProgressCallback(job))


def encode_request(request: dict[str, Any]) -> str:
    """Return a job's key. Equal requests have equal keys."""
    return json.dumps(request, sort_keys=True)
