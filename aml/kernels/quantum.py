"""Quantum kernels."""

from dataclasses import dataclass, field

from aml.core.arrays import Floats
from aml.kernels.base import Kernel
from aml.kernels.classical import RBF
from aml.quantum.backends import Backend, ExactBackend
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.states import prepare_states


@dataclass(frozen=True)
class FidelityKernel(Kernel):
    """|⟨φ(x)|φ(y)⟩|², as the back end estimates it."""

    feature_map: FeatureMap
    backend: Backend = field(default_factory=ExactBackend)

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        return self.backend.compute_fidelities(self.feature_map, x, y)


@dataclass(frozen=True)
class ProjectedKernel(Kernel):
    """exp(−γ Σ‖ρ(x) − ρ(y)‖²) over each qubit's exact reduced state ρ."""

    feature_map: FeatureMap
    gamma: float = 1.0

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        # ‖ρ − ρ′‖² is half the squared distance between Bloch vectors.
        return RBF(self.gamma / 2).gram(self.features(x), None if y is None else self.features(y))

    def features(self, x: Floats) -> Floats:
        """Return each row's Bloch vectors, concatenated."""
        return prepare_states(self.feature_map, x).compute_bloch_vectors().reshape(len(x), -1)
