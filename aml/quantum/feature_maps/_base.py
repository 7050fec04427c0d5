"""The base class of feature maps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.quantum.gates import Gate


@dataclass(frozen=True)
class FeatureMap(ABC):
    """A circuit that encodes `inputs` numbers in a state of `qubits` qubits.

    `reps` is the number of repeated layers, and `bandwidth` scales the inputs. A subclass
    implements `_generate_gates` and sets `default_bandwidth`.
    """

    qubits: int
    inputs: int
    reps: int
    bandwidth: float

    default_reps: ClassVar[int] = 1
    # A campaign's defaults, for patterns of unit norm.
    default_qubits: ClassVar[int] = 25
    default_bandwidth: ClassVar[float]

    @classmethod
    def count_inputs_per_qubit(cls, reps: int) -> int:
        return 1

    @classmethod
    def accepts_input_count(cls, inputs: int, qubits: int, reps: int) -> bool:
        return inputs == cls.count_inputs_per_qubit(reps) * qubits

    @property
    def name(self) -> str:
        """The name of the module that defines the feature map."""
        return type(self).__module__.rpartition(".")[2]

    @abstractmethod
    def _generate_gates(self) -> Iterator[Gate]: ...

    @property
    def gates(self) -> tuple[Gate, ...]:
        return _list_gates(self)

    def compute_angles(self, x: Floats) -> Floats:
        """Return the rotation angles, in radians, for each row of `x`."""
        return self.bandwidth * x

    def get_bin_order(self) -> Ints:
        """Return, for each input, the index of the pattern bin that it encodes."""
        return np.arange(self.inputs)


@cache
def _list_gates(feature_map: FeatureMap) -> tuple[Gate, ...]:
    return tuple(feature_map._generate_gates())
