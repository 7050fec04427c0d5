"""Trained feature map parameters, and their JSON file format."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from aml.core.arrays import to_finite_array
from aml.core.errors import InputError
from aml.quantum.feature_maps import Peters, make_feature_map
from aml.readers.text import check_file

TABLE_SOURCE_PREFIX = "a table: "  # precedes a table's name in `trained_on`
_FORMAT_NAME, _FORMAT_VERSION = "aml-encoding", 1
_MAX_FILE_BYTES = 10 * 2**20  # far more than the largest feature map's weights need


@dataclass(frozen=True)
class Encoding:
    """The Peters map's angles are `bandwidth` × `weights` × the prepared pattern's inputs."""

    qubits: int
    bandwidth: float
    weights: tuple[float, ...]
    trained_on: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.trained_on, str):
            raise InputError(f"trained_on must be a string, not {self.trained_on!r}.")
        weights = to_finite_array(self.weights, "list of weights", 1)
        make_feature_map(inputs=len(weights), qubits=self.qubits, bandwidth=self.bandwidth)
        object.__setattr__(self, "weights", tuple(weights.tolist()))

    @property
    def is_for_a_table(self) -> bool:
        """Whether the weights belong to a table's columns, and not to a pattern's bins.

        Training on patterns always uses the default qubit count, and records "N rows of library,
        target". That identifies a table in a file that lacks `TABLE_SOURCE_PREFIX`.
        """
        source_match = re.fullmatch(r"\d+ rows of (.*)", self.trained_on, re.DOTALL)
        if source_match is None:  # not created by `train_encoding`
            return False
        has_pattern_signature = self.qubits == Peters.default_qubits and ", " in source_match[1]
        return source_match[1].startswith(TABLE_SOURCE_PREFIX) or not has_pattern_signature

    def settings(self) -> dict[str, Any]:
        """Return the keyword arguments that apply it to a `Campaign` or a `few_shot_study`."""
        if self.is_for_a_table:
            raise InputError(
                f"This encoding was trained on a table of features ({self.trained_on}), so its"
                " weights do not apply to diffraction patterns. Train one on a library instead."
            )
        return {
            "feature_map": "peters",
            "reps": 1,
            "qubits": self.qubits,
            "bandwidth": self.bandwidth,
            "weights": self.weights,
        }

    def to_json(self) -> str:
        return (
            json.dumps(
                {"format": _FORMAT_NAME, "version": _FORMAT_VERSION} | asdict(self), indent=1
            )
            + "\n"
        )

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        check_file(path := Path(path), _MAX_FILE_BYTES)
        try:
            fields = json.loads(path.read_bytes())
            if (format_name := fields.pop("format")) != _FORMAT_NAME:
                raise ValueError(f"format is {format_name!r}, not {_FORMAT_NAME!r}.")
            if (version := fields.pop("version")) > _FORMAT_VERSION:
                raise ValueError(
                    f"version {version} requires a newer aml; this one reads {_FORMAT_VERSION}."
                )
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"Cannot load an encoding from {path.name}: {error}") from error
