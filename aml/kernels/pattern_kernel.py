"""Kernels selected by name, applied to preprocessed diffraction patterns."""

from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Floats, check_choice
from aml.core.registry import KERNEL_NAMES
from aml.diffraction.preparation import rebin_and_normalize
from aml.kernels.base import Kernel
from aml.kernels.classical import CLASSICAL_KERNELS
from aml.kernels.noise_correction import correct_shrinkage, estimate_shrinkage
from aml.kernels.quantum import FidelityKernel, ProjectedKernel
from aml.quantum.backends import Backend, ExactBackend
from aml.quantum.feature_maps import FeatureMap


def compute_circuit_inputs(feature_map: FeatureMap, prepared: Floats) -> Floats:
    """Bin the preprocessed patterns to `feature_map.inputs` values, in the map's bin order."""
    return np.ascontiguousarray(
        rebin_and_normalize(prepared, feature_map.inputs)[:, feature_map.get_bin_order()]
    )


@dataclass(frozen=True)
class PatternKernel(Kernel):
    """The kernel called `name`. `weights`, from a trained encoding, scales each circuit input."""

    name: str
    feature_map: FeatureMap
    backend: Backend
    weights: tuple[float, ...] | None = None

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        if check_choice(self.name, "kernel", KERNEL_NAMES) in CLASSICAL_KERNELS:
            return CLASSICAL_KERNELS[self.name].gram(x, y)
        kernel: Kernel = (
            FidelityKernel(self.feature_map, self.backend)
            if self.name == "quantum"
            else ProjectedKernel(self.feature_map)
        )
        return kernel.gram(self.compute_inputs(x), None if y is None else self.compute_inputs(y))

    def compute_inputs(self, prepared: Floats) -> Floats:
        return compute_circuit_inputs(self.feature_map, prepared) * np.array(self.weights or 1.0)

    def correct_noise(self, measured: Floats, prepared: Floats) -> tuple[Floats, float]:
        """Return the noisy Gram matrix `measured` corrected for shrinkage, and the shrinkage."""
        qubits = self.feature_map.qubits
        shrinkage = estimate_shrinkage(measured, self.with_exact_backend().gram(prepared), qubits)
        return correct_shrinkage(measured, shrinkage, qubits), shrinkage

    def with_exact_backend(self) -> PatternKernel:
        return PatternKernel(self.name, self.feature_map, ExactBackend(), self.weights)
