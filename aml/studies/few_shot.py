"""The paper's few-shot study, with optional control kernels and equal tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from aml.core import limits
from aml.core.arrays import Floats, Ints, check_integer
from aml.core.errors import InputError
from aml.core.library import Library
from aml.core.registry import get_backend_spec
from aml.datasets.public_libraries import load_library
from aml.kernels.noise_correction import estimate_shrinkage, project_to_semidefinite
from aml.quantum.backends import DEFAULT_SHOTS, make_backend
from aml.quantum.feature_maps import make_feature_map
from aml.store.run_store import RunStore
from aml.studies import Progress, ignore_progress, paper_setup
from aml.studies.complexity import engineered_labels, is_invertible
from aml.studies.few_shot_kernels import (
    PatternSample,
    StudyKernel,
    build_control_kernels,
    build_study_kernels,
    sample_patterns,
)
from aml.studies.few_shot_tables import (
    TUNED_SUFFIX,
    evaluate_kernels,
    list_kernel_pairs,
    pool_outcomes,
    summarize_outcomes,
    tabulate_complexity,
)
from aml.studies.subset_classification import draw_subsets

# On a unit diagonal this is about one shot in 1,024, which is below the hardware's resolution.
_SINGULAR_MATRIX_RIDGE = 1e-3
# how far rounding can make a semidefinite matrix's eigenvalue negative
_EIGENVALUE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class FewShotStudy:
    """`reference` is the quantum kernel that the engineered labels are made for.

    In `accuracy` and `ratios`, a size of 0 pools all the training sizes.
    """

    library: Library
    sites: Ints
    matrices: dict[str, Floats]
    reference: str
    engineered: Floats
    complexity: pd.DataFrame
    accuracy: pd.DataFrame
    ratios: pd.DataFrame
    notes: list[str]


def few_shot_study(
    library: Library | None = None,
    *,
    all_sites: bool = False,
    controls: bool = False,
    matrices: Mapping[str, ArrayLike] | None = None,
    sizes: Sequence[int] = range(5, 20),
    subsets: int = 20,
    seed: int = 0,
    prepared: bool = False,
    weights: tuple[float, ...] | None = None,
    shots: int = DEFAULT_SHOTS,
    backend: str = "exact",
    max_cost: float | None = None,
    store: str | Path | None = None,
    progress: Progress = ignore_progress,
    **circuit: Any,
) -> FewShotStudy:
    """Compare the kernels' classification accuracy on small training subsets.

    On Fe-Ga-Pd it uses the paper's 20 patterns, unless `all_sites` is true. `circuit` may set
    `feature_map`, `qubits`, `reps` and `bandwidth`. Any of those, or trained `weights`, implies
    `prepared` patterns for every kernel. A cloud `backend` adds a kernel.
    """
    library = library or load_library()
    sample = build_study_sample(
        library, all_sites, prepared, weights, check_integer(seed, "seed", 0), circuit
    )
    sizes = sorted(
        {check_integer(size, "Each value of sizes") for size in sizes if size < len(sample.sites)}
    )
    if not sizes:
        raise InputError(
            f"sizes must contain a training size below the pattern count, {len(sample.sites)}."
        )
    limits.check_limit(sizes[-1], limits.MAX_TRAINING_ROWS, "training patterns")
    limits.check_limit(check_integer(subsets, "subsets"), limits.MAX_SUBSETS, "subsets")
    limits.check_limit(len(np.unique(sample.labels)), limits.MAX_PHASES, "classes")
    with RunStore(store) as run_store:
        cloud_backends = {}
        if get_backend_spec(backend).is_remote:
            cloud_backends[backend] = make_backend(
                backend, shots=shots, max_cost=max_cost, store=run_store
            )
        kernels = build_study_kernels(
            sample, check_integer(shots, "shots"), seed, cloud_backends, matrices or {}
        )

    raw_grams = {name: kernel.gram for name, kernel in kernels.items()}
    kernels, ridge, notes = _regularize_matrices(kernels, sample)

    if len(sample.sites) < len(library.sites) and not set(sample.sites) <= set(
        paper_setup.SITE_INDICES
    ):
        notes.append(
            f"It used {len(sample.sites)} of the {len(library.sites):,} sites: a random sample of"
            f" at most {limits.MAX_STUDY_ROWS}, less any with no good scan."
        )

    reference = "ionq-record" if "ionq-record" in kernels else "quantum-aria"
    engineered = engineered_labels(kernels["cosine"].gram, kernels[reference].gram, ridge=ridge)
    labels_by_task = {
        "expert": np.unique(sample.labels, return_inverse=True)[1],
        "engineered": (engineered > 0).astype(np.int64),
    }
    if not np.ptp(labels_by_task["engineered"]):
        notes.append("The engineered labels all have one sign, so they were not tested.")
        del labels_by_task["engineered"]
    grids = {}
    if controls:
        grids = {
            name + TUNED_SUFFIX: kernel.build_tuning_grid() for name, kernel in kernels.items()
        }
        kernels |= build_control_kernels(kernels, sample)

    accuracy, ratios = [], []
    for index, (task, labels) in enumerate(labels_by_task.items()):
        outcomes = {}
        for completed_count, size in enumerate(sizes, index * len(sizes) + 1):
            outcomes[size] = evaluate_kernels(
                kernels, grids, draw_subsets(len(labels), size, subsets, seed), labels
            )
            progress(completed_count, len(labels_by_task) * len(sizes))
        outcomes[0] = pool_outcomes(list(outcomes.values()))
        for size, size_outcomes in outcomes.items():
            scores, comparisons = summarize_outcomes(
                size_outcomes, list_kernel_pairs(kernels, grids), seed
            )
            accuracy += [{"labels": task, "size": size} | row for row in scores]
            ratios += [{"labels": task, "size": size} | row for row in comparisons]
    complexity = tabulate_complexity(kernels, sample, ridge)
    return FewShotStudy(
        library,
        sample.sites,
        raw_grams,
        reference,
        engineered,
        complexity,
        pd.DataFrame(accuracy),
        pd.DataFrame(ratios),
        notes,
    )


def build_study_sample(
    library: Library,
    all_sites: bool,
    prepared: bool,
    weights: tuple[float, ...] | None,
    seed: int,
    circuit_options: dict[str, Any],
) -> PatternSample:
    options: dict[str, Any] = {"bandwidth": None} | circuit_options
    feature_map = make_feature_map(options.pop("feature_map", "peters"), **options)
    prepared = prepared or weights is not None or feature_map != make_feature_map(bandwidth=None)
    return sample_patterns(
        library, feature_map, all_sites=all_sites, prepared=prepared, weights=weights, seed=seed
    )


def _regularize_matrices(
    kernels: dict[str, StudyKernel], sample: PatternSample
) -> tuple[dict[str, StudyKernel], float, list[str]]:
    """Return semidefinite kernels, a ridge that makes them all invertible, and notes on both."""
    regularized, notes, exact_gram = dict(kernels), [], kernels["quantum-exact"].gram
    for name, kernel in kernels.items():
        if kernel.is_quantum and kernel.gram is not exact_gram:
            shrinkage = estimate_shrinkage(kernel.gram, exact_gram, sample.feature_map.qubits)
            notes.append(f"The entries of {name} are about {shrinkage:.3f} times the exact ones.")
        if (min_eigenvalue := np.linalg.eigvalsh(kernel.gram)[0]) < -_EIGENVALUE_TOLERANCE:
            regularized[name] = replace(kernel, gram=project_to_semidefinite(kernel.gram))
            notes.append(
                f"{name} was indefinite ({min_eigenvalue:.2g}); negative eigenvalues were zeroed."
            )
    if all(is_invertible(kernel.gram) for kernel in regularized.values()):
        return regularized, 0.0, notes
    return (
        regularized,
        _SINGULAR_MATRIX_RIDGE,
        [*notes, f"A matrix is singular, so s and g have a ridge of {_SINGULAR_MATRIX_RIDGE:g}."],
    )
