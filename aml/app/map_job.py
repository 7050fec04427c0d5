"""Store a map's request with its job, and run the map workflow in the job's worker."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from aml.app.stored_map import write_map
from aml.datasets.source import Source
from aml.workflows.common import Observer
from aml.workflows.map_library import execute_map
from aml.workflows.requests import IdentifyRequest, MapRequest, SettingOverrides


class _JobObserver(Observer):
    """Forwards stages to a job's callback, which takes two counts and a title."""

    def __init__(self, progress: Callable[..., None]) -> None:
        self._progress = progress

    def report_stage(self, title: str) -> None:
        self._progress(0, 0, title)

    def track_progress(self, title: str) -> AbstractContextManager[Callable[[int, int], None]]:
        return nullcontext(lambda completed, total: self._progress(completed, total, title))


def encode_map_request(request: MapRequest) -> dict[str, Any]:
    """Return `request` as JSON types. The keys are stored with the job, so they are literals."""
    identification, encoding = request.identification, request.overrides.encoding
    candidates, roles = None, {}
    if identification and identification.candidates:
        candidates = str(identification.candidates)
        roles = {
            "force": [*identification.force],
            "forbid": [*identification.forbid],
            "substrate": [*identification.substrate],
        }
    return {
        "source": request.source.to_options(),
        "settings": dict(request.overrides.values),
        "encoding": str(encoding) if encoding else None,
        "examples": [str(path) for path in request.example_files],
        "identifies": identification is not None,
        "candidates": candidates,
        "roles": roles,
    }


def decode_map_request(stored: dict[str, Any], output_directory: Path | None = None) -> MapRequest:
    source, settings, roles = Source(**stored["source"]), stored["settings"], stored["roles"]
    identification = None
    if stored["identifies"]:
        identification = IdentifyRequest(
            source=source,
            candidates=stored["candidates"] and Path(stored["candidates"]),
            force=tuple(roles.get("force", ())),
            forbid=tuple(roles.get("forbid", ())),
            substrate=tuple(roles.get("substrate", ())),
            exclude_ranges=settings.get("exclude_ranges", ()),
        )
    return MapRequest(
        source=source,
        overrides=SettingOverrides(
            settings, encoding=stored["encoding"] and Path(stored["encoding"])
        ),
        example_files=tuple(map(Path, stored["examples"])),
        identification=identification,
        output_directory=output_directory,
    )


def run_map_job(stored: dict[str, Any], directory: Path, progress: Callable[..., None]) -> None:
    request, observer = decode_map_request(stored, directory), _JobObserver(progress)
    outcome = execute_map(request, observer, notes_in_report=True)
    observer.report_stage("Saving the interactive views")
    write_map(
        directory, outcome.library, outcome.result, outcome.identification, outcome.report, progress
    )
