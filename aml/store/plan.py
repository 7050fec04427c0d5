"""Run options and provenance that are stored with the settings, and do not affect the model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from aml.datasets.source import Source


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Options for driving a run. Each field is an option of `aml run`, or None if not given."""

    budget: int | None = None
    batch: int | None = None
    early_stop: bool | None = None
    site_timeout: float | None = None
    settle: float | None = None
    max_cost: float | None = None
    encoding: str | None = None
    candidates: str | None = None  # directory path; the run also stores the candidates
    prior: str | None = None  # file path; the run also stores the prior

    def get_given_options(self, *names: str) -> dict[str, Any]:
        """Return the fields that are not None, restricted to `names` if any are given."""
        values = asdict(self)
        return {name: values[name] for name in names or values if values[name] is not None}

    def apply_overrides(self, overrides: Plan) -> Self:
        return replace(self, **overrides.get_given_options())


@dataclass(frozen=True, kw_only=True)
class Notes:
    """The provenance of a run's patterns. A run started through the API has no `source`."""

    title: str = "Phase map"
    source: Source | None = None
    fingerprint: str | None = None  # hash of the data, to detect a change on resume
    is_simulated: bool = False
    remarks: Sequence[str] = ()  # notes on how a replayed library's files were read
    passed_over: Sequence[str] = ()  # messages that name the files that were skipped

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        source = data["source"] and Source(**data["source"])
        return replace(cls(**data), source=source)
