"""Text shared by the study reports: kernel descriptions and problem summaries."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from aml.core.formatting import format_list
from aml.readers.tables.features import format_excluded_columns
from aml.studies.confidence_intervals import Interval
from aml.studies.problem import Problem

QUANTUM_KERNEL_DESCRIPTIONS = {
    "peters": "the paper's circuit, of rotations and entangling √iSWAP gates",
    "zz": "a circuit that couples every pair of qubits",
    "hea": "a hardware-efficient circuit, of rotations and CZ gates between neighbours",
    "product": "one rotation a qubit, with no entanglement",
    "projected": "an RBF of single-qubit measurements on the paper's circuit",
    "quantum": "the overlap of the states that a circuit makes of two rows, simulated exactly",
    "aria": "the overlap of two states, with the noise of IonQ's Aria emulated",
    "quantum-exact": "the overlap of the states that a circuit makes of two rows, with no noise",
    "quantum-aria": "the same, with the noise of IonQ's Aria emulated",
    "ionq-record": "the authors' run on IonQ's cloud simulator",
}
CLASSICAL_KERNEL_DESCRIPTIONS = {
    "rbf": "a Gaussian of the distance between two rows",
    "cosine": "the cosine of the angle between two rows",
    "linear": "the dot product of two rows",
}
_MAX_LISTED_NAMES = 12  # classes or features named in a sentence; the rest are counted
BETTER_RELATION = "better than"
FMI_DESCRIPTION = (
    "FMI, the Fowlkes-Mallows index, scores a map against known labels by the pairs of sites that"
    " both put in one region. It is 1 for a perfect map."
)


def describe_kernels(names: Iterable[str], row_noun: str = "rows") -> str:
    """Describe the kernels in `names`, as quantum and classical, calling inputs `row_noun`."""
    names = list(names)
    return " ".join(
        f"{kind} kernels: {'; '.join(items)}."
        for kind, descriptions in (
            ("Quantum", QUANTUM_KERNEL_DESCRIPTIONS),
            ("Classical", CLASSICAL_KERNEL_DESCRIPTIONS),
        )
        if (items := [f"{name} ({descriptions[name]})" for name in descriptions if name in names])
    ).replace("two rows", f"two {row_noun}")


def join_names(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def describe_relation(
    interval: Interval, reference: float = 0.0, *, higher_is_better: bool = True
) -> str:
    """Return "better than", "worse than" or "not separable from" for a difference or ratio."""
    if not (interval.low > reference or interval.high < reference):
        return "not separable from"
    return BETTER_RELATION if (interval.low > reference) == higher_is_better else "worse than"


def describe_problem(problem: Problem) -> list[str]:
    """Describe the target, the features, and any sampled or omitted data."""
    values = np.unique(problem.y).tolist()
    kind = (
        f"{len(values)} classes ({format_list(values, _MAX_LISTED_NAMES)})"
        if problem.has_classes
        else "numbers"
    )
    is_table = problem.axis is None
    source = format_list(problem.features, _MAX_LISTED_NAMES) if is_table else "the patterns"
    row_noun = "rows" if is_table else "sites"
    sample_description = f"{len(problem.x)} {row_noun}"
    if problem.available_row_count > len(problem.x):
        sample_description = (
            f"a random sample of {len(problem.x)} of the {problem.available_row_count:,} {row_noun}"
        )
    return [
        f"The target is {problem.target}, taken as {kind}. It is predicted from {source}, on"
        f" {sample_description}.",
        *problem.notes,
        *format_excluded_columns(problem.left_out),
    ]


def tabulate_column_usage(problem: Problem | None) -> dict[str, pd.DataFrame]:
    """Tabulate the role of each table column: target, feature or left out."""
    if problem is None or problem.axis is not None:
        return {}
    rows = [
        (problem.target, "target", ""),
        *((name, "feature", "") for name in problem.features),
        *((name, "left out", reason) for name, reason in problem.left_out.items()),
    ]
    return {"columns": pd.DataFrame(rows, columns=["column", "use", "reason"])}
