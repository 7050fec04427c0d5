"""The kernel matrices that the few-shot study compares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aml.core import limits
from aml.core.arrays import Floats, Ints, normalize_rows, sample_indices
from aml.core.axes import interpolate_gaps
from aml.core.errors import InputError
from aml.core.library import Library
from aml.diffraction.library_preparation import prepare_library
from aml.kernels.classical import RBF, Cosine
from aml.kernels.noise_correction import project_to_semidefinite
from aml.kernels.pattern_kernel import compute_circuit_inputs
from aml.quantum.aria_emulator import AriaEmulator, compute_success_probability
from aml.quantum.backends import Backend
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.states import compute_exact_fidelities
from aml.readers.tables.sheet import read_sheet
from aml.studies import paper_setup
from aml.studies.complexity import validate_gram

_GAMMA_FACTORS = (0.25, 1.0, 4.0, 16.0)  # multiples of a kernel's inverse squared width
_TUNING_RIDGES = (0.0, 0.2, 0.65)  # up to about the effect of Aria's noise on the paper's circuit
# The factor that gives a quantum kernel its untuned width; the grid adds two wider kernels and one
# narrower.
_QUANTUM_GAMMA_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class StudyKernel:
    """A kernel's matrix. `compute_gram` recomputes it for a γ factor, if it has a width."""

    gram: Floats
    is_quantum: bool
    compute_gram: Callable[[float], Floats] | None = None

    def build_tuning_grid(self) -> Floats:
        """Return 12 matrices: four widths (or elementwise powers) times three ridges."""
        grams = [
            self.compute_gram(gamma_factor) if self.compute_gram else self.gram**power
            for power, gamma_factor in enumerate(_GAMMA_FACTORS, 1)
        ]
        return np.array([apply_ridge(gram, ridge) for gram in grams for ridge in _TUNING_RIDGES])


@dataclass(frozen=True, eq=False)
class PatternSample:
    """A study's patterns, as inputs to the classical kernels and to the feature map."""

    sites: Ints
    labels: NDArray[np.generic]
    classical_inputs: Floats
    quantum_inputs: Floats
    feature_map: FeatureMap
    is_paper_sample: bool = False


def apply_ridge(gram: Floats, ridge: float) -> Floats:
    """Return (1 − r)·K + r·I, the effect of noise on a fidelity matrix with a unit diagonal."""
    return (1 - ridge) * gram + ridge * np.eye(len(gram))


def sample_patterns(
    library: Library,
    feature_map: FeatureMap,
    *,
    all_sites: bool,
    prepared: bool,
    weights: tuple[float, ...] | None,
    seed: int,
) -> PatternSample:
    """Sample raw patterns in the paper's encoding, or, if `prepared`, in a campaign's encoding."""
    if (labels := library.labels) is None or len(np.unique(labels)) < 2:
        raise InputError(
            f"The few-shot study requires labels of at least two phases for {library.name}."
        )
    sites = sample_indices(len(library.sites), limits.MAX_STUDY_ROWS, seed)
    is_paper_library = library.name == "Fe-Ga-Pd" and bool(library.credit)
    if is_paper_library and not all_sites:
        sites = np.array(paper_setup.SITE_INDICES)
    if prepared:
        _, sites, rows, _ = prepare_library(library, sites)
        inputs = compute_circuit_inputs(feature_map, rows) * np.array(weights or 1.0)
        return PatternSample(sites, labels[sites], rows, inputs, feature_map)
    sites = sites[[not library.has_short_scan(site) for site in sites]]
    sites = sites[~np.isnan(library.patterns[sites]).all(axis=1)]
    rows = np.array([interpolate_gaps(row, library.axis) for row in library.patterns[sites]])
    rows = rows[:, paper_setup.AXIS_SLICE if is_paper_library else slice(None)]
    angles = paper_setup.encode_paper_angles(rows)
    unit_bandwidth_map = replace(feature_map, bandwidth=1.0)
    return PatternSample(
        sites,
        labels[sites],
        normalize_rows(rows),
        angles,
        unit_bandwidth_map,
        is_paper_library and not all_sites,
    )


def build_study_kernels(
    sample: PatternSample,
    shots: int,
    seed: int,
    cloud_backends: Mapping[str, Backend],
    user_matrices: Mapping[str, ArrayLike],
) -> dict[str, StudyKernel]:
    def compute_rbf_gram(gamma_factor: float) -> Floats:
        return RBF(RBF().gamma * gamma_factor).gram(sample.classical_inputs)

    def compute_exact_gram(gamma_factor: float) -> Floats:
        return compute_exact_fidelities(scale_feature_map(gamma_factor), sample.quantum_inputs)

    def compute_aria_gram(gamma_factor: float) -> Floats:
        return AriaEmulator(shots, seed).compute_fidelities(
            scale_feature_map(gamma_factor), sample.quantum_inputs
        )

    def scale_feature_map(gamma_factor: float) -> FeatureMap:
        # The paper's angles already give a narrow kernel, so the grid favors wider ones.
        factor = np.sqrt(gamma_factor / _QUANTUM_GAMMA_FACTOR)
        return replace(sample.feature_map, bandwidth=sample.feature_map.bandwidth * factor)

    kernels = {
        "rbf": StudyKernel(compute_rbf_gram(1), False, compute_rbf_gram),
        "cosine": StudyKernel(Cosine().gram(sample.classical_inputs), False),
        "quantum-exact": StudyKernel(
            compute_exact_gram(_QUANTUM_GAMMA_FACTOR), True, compute_exact_gram
        ),
        "quantum-aria": StudyKernel(
            compute_aria_gram(_QUANTUM_GAMMA_FACTOR),
            True,
            lambda gamma_factor: project_to_semidefinite(compute_aria_gram(gamma_factor)),
        ),
    }
    if sample.is_paper_sample:
        kernels["ionq-record"] = StudyKernel(paper_setup.load_ionq_record(), True)
    for name, values in user_matrices.items():
        gram = validate_gram(values, f"matrix {name}")
        if name in kernels:
            raise InputError(
                f"The matrix name {name!r} is reserved for a built-in kernel; rename it."
            )
        if len(gram) != len(sample.sites) or np.diag(gram).min() <= 0:
            raise InputError(
                f"The matrix {name} must have {len(sample.sites)} rows, one for each pattern, and a"
                f" positive diagonal. It has {len(gram)} rows and a diagonal minimum of"
                f" {np.diag(gram).min():g}."
            )
        kernels[name] = StudyKernel(gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))), True)
    # Cloud back ends run last, so that invalid input is rejected before any cost is incurred.
    for name, backend in cloud_backends.items():
        kernels[name] = StudyKernel(
            backend.compute_fidelities(sample.feature_map, sample.quantum_inputs), True
        )
    return kernels


def build_control_kernels(
    kernels: dict[str, StudyKernel], sample: PatternSample
) -> dict[str, StudyKernel]:
    """Return the identity, and the classical kernels with the ridge equivalent to Aria's noise."""
    ridge = 1 - compute_success_probability(sample.feature_map)
    ridge_kernels = {
        f"{name}+ridge": StudyKernel(apply_ridge(kernels[name].gram, ridge), False)
        for name in ("rbf", "cosine")
    }
    return ridge_kernels | {"identity": StudyKernel(np.eye(len(sample.sites)), False)}


def read_kernel_matrix(path: Path) -> Floats:
    """Read a square numeric table, a .npy file, or a JSON job record in the authors' format."""
    if path.suffix.lower() == ".json":
        return paper_setup.read_job_record(path)
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path.name} is not a NumPy array of numbers.") from error
    sheet = read_sheet(path)
    row_count = sum(1 for _ in sheet.iter_rows())
    has_empty_corner = not sheet.get_cells(sheet.start)[0]
    # Skip a column of row names.
    first_column = 1 if has_empty_corner or sheet.width == row_count + 1 else 0
    first_line = sheet.start + 1 if has_empty_corner else sheet.start
    values = sheet.parse_columns(range(first_column, sheet.width), first_line)
    has_numbered_columns = len(values) == values.shape[1] + 1
    return values[1:] if has_numbered_columns else values
