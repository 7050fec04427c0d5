"""Classify a library's patterns from a few that are labelled."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from natsort import natsorted

from aml.core import limits
from aml.core.arrays import Bools, Floats, Ints, check_integer, sample_indices
from aml.core.errors import InputError
from aml.core.library import Library, Sites
from aml.core.progress import track_progress
from aml.diffraction.library_preparation import PreparedLibrary
from aml.diffraction.similarity import ScanComparator
from aml.kernels.noise_correction import (
    correct_shrinkage,
    estimate_shrinkage,
    project_to_semidefinite,
)
from aml.kernels.pattern_kernel import PatternKernel
from aml.quantum.backends import ExactBackend
from aml.readers.id_matching import SiteIdMatcher
from aml.readers.tables.prior import UNKNOWN_REGION, encode_regions

MAX_EXAMPLES = 400  # a VGP has a full covariance of its points, for each class
# A cosine of prepared patterns. Under it, a quarter of a pattern's power is not in the example.
_MIN_COSINE = 0.85
_COMPARED_EXAMPLE_COUNT = 8  # the most similar examples, whose peaks a scan is compared with
_UNLIKE_WEIGHT = 0.1  # the weight of the classifier's output for a pattern unlike any example
_SUGGESTION_COUNT = 10
_MIN_GAIN = 0.05  # expected corrected sites, below which a label is not suggested
_MAX_CANDIDATES = (
    600  # uncertain sites that suggestions are drawn from, so that nothing is quadratic
)
_BLOCK_SIZE = 2_000  # patterns whose quantum states are held at a time


class Examples(NamedTuple):
    sites: Ints
    classes: Ints
    names: dict[int, str]


def check_examples(examples: Mapping[Any, Any], sites: Sites) -> Examples:
    """A whole number is a row, from 0, and text is an id. Classes are numbered in natural order."""
    if not isinstance(examples, Mapping):
        raise InputError('Give the examples as a dictionary, such as {12: "bcc", "A7": "fcc"}.')
    limits.check_limit(len(examples), MAX_EXAMPLES, "examples")
    matcher, class_by_row, names = SiteIdMatcher(sites), dict[int, int](), dict[int, str]()
    numbers = encode_regions(list(examples.values())).tolist()
    for (site, name), number in zip(examples.items(), numbers, strict=True):
        row = (
            matcher.find_exact_row(site)
            if isinstance(site, str)
            else check_integer(site, "A site", 0)
        )
        if row is None or row >= len(sites):
            raise InputError(
                f"There is no site {site!r}. Text is an id, {sites.names[0]} to {sites.names[-1]},"
                f" and a number is a row, 0 to {len(sites) - 1}."
            )
        if number == UNKNOWN_REGION:
            raise InputError(f"Site {sites.names[row]} needs the name of a class, not {name!r}.")
        if class_by_row.setdefault(row, number) != number:
            raise InputError(f"Site {sites.names[row]} is given two different classes.")
        names.setdefault(number, " ".join(str(name).split()))
    if len(names) < 2:
        raise InputError(f"Give examples of at least two classes, not of {len(names)}.")
    limits.check_limit(len(names), limits.MAX_PHASES, "classes")
    rows, order = (
        np.array(sorted(class_by_row)),
        natsorted(names, key=lambda n: names[n].casefold()),
    )
    classes = np.array([order.index(class_by_row[row]) for row in rows])
    return Examples(rows, classes, {index: names[n] for index, n in enumerate(order)})


def classify_scans(
    library: Library, prepared_library: PreparedLibrary, examples: Examples, kernel: PatternKernel
) -> tuple[Floats, Bools, list[int]]:
    """For the good scans: the probabilities, and which are unlike. Then the sites to label next."""
    for site in np.setdiff1d(examples.sites, prepared_library.sites).tolist():
        reason = (
            f"its scan is {prepared_library.flags[site]}"
            if site in prepared_library.flags
            else "it is excluded"
        )
        raise InputError(f"Site {library.sites.names[site]} cannot be an example, since {reason}.")
    from aml.gp.vgp import classify_from_gram

    rows, count = np.searchsorted(prepared_library.sites, examples.sites), len(examples.names)
    probabilities = classify_from_gram(
        *_compute_entries(kernel, prepared_library.prepared, rows), examples.classes
    )
    cosines = prepared_library.prepared @ prepared_library.prepared[rows].T
    unlike = _find_unlike_scans(library, prepared_library, rows, cosines)
    probabilities[unlike] = _UNLIKE_WEIGHT * probabilities[unlike] + (1 - _UNLIKE_WEIGHT) / count
    probabilities[rows] = np.eye(count)[examples.classes]
    error = np.where(unlike, 1, 1 - probabilities.max(axis=1))
    best = _suggest_rows_to_label(prepared_library.prepared, error, cosines.max(axis=1))
    return probabilities, unlike, prepared_library.sites[best].tolist()


def _compute_entries(kernel: PatternKernel, prepared: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Those among the examples, and those of every pattern with them."""
    known, blocks = (
        prepared[rows],
        np.split(prepared, range(_BLOCK_SIZE, len(prepared), _BLOCK_SIZE)),
    )
    example_gram, cross = (
        kernel.gram(known),
        np.vstack([kernel.gram(block, known) for block in blocks]),
    )
    if isinstance(kernel.backend, ExactBackend):
        return example_gram, cross
    qubits, exact = kernel.feature_map.qubits, kernel.with_exact_backend().gram(blocks[0], known)
    shrinkage = estimate_shrinkage(cross[:_BLOCK_SIZE], exact, qubits)
    example_gram, cross = (
        correct_shrinkage(entries, shrinkage, qubits) for entries in (example_gram, cross)
    )
    # Noise of σ in each entry moves eigenvalues by about σ√n. Smaller ones must not be inverted.
    ridge = np.std(cross[:_BLOCK_SIZE] - exact) * np.sqrt(len(rows))
    return project_to_semidefinite(example_gram) + ridge * np.eye(len(rows)), cross


def _find_unlike_scans(
    library: Library, prepared_library: PreparedLibrary, rows: Ints, cosines: Floats
) -> Bools:
    """Far from every example, or with peaks that strain, texture and noise make from none.

    A classifier only says which class is nearest, so it can be sure of a phase it has never seen.
    """
    similarity, signal = ScanComparator(library.unit), prepared_library.preparation.extract_signal
    known = [signal(library.patterns[site]) for site in prepared_library.sites[rows]]
    unlike = cosines.max(axis=1) < _MIN_COSINE
    for row in track_progress(np.setdiff1d(np.flatnonzero(~unlike), rows), "Comparing peaks"):
        scan_signal, fresh = (
            signal(library.patterns[prepared_library.sites[row]]),
            similarity.copy_without_cache(),
        )
        candidates = np.argsort(-cosines[row])[:_COMPARED_EXAMPLE_COUNT]
        unlike[row] = not any(
            fresh.match_scans(known[candidate], scan_signal).is_same_phase
            for candidate in candidates
        )
    return unlike


def _suggest_rows_to_label(prepared: Floats, error: Floats, nearest: Floats) -> list[int]:
    """Greedily choose the rows whose labels would most reduce the error of similar patterns.

    A new example with cosine c to a pattern, whose nearest so far has c₀, removes the fraction
    (c − c₀)/(1 − c₀) of its error. So a large uncertain group gets one suggestion, and not all.
    """
    uncertain_rows = np.flatnonzero((error > _MIN_GAIN) & (nearest < 1 - 1e-9))
    rows = sample_indices(uncertain_rows, _MAX_CANDIDATES, seed=0)
    cosines, error, nearest = prepared[rows] @ prepared[rows].T, error[rows], nearest[rows]
    chosen: list[int] = []
    while len(chosen) < min(_SUGGESTION_COUNT, len(rows)):
        reduction = ((cosines - nearest) / (1 - nearest).clip(1e-12)).clip(0, 1)
        gains = reduction @ error
        if gains[best := gains.argmax()] < _MIN_GAIN:
            break
        chosen.append(int(rows[best]))
        error, nearest = error * (1 - reduction[best]), np.maximum(nearest, cosines[best])
    return chosen
