"""Compute a study from its request. This runs in a job's worker.

A request is a dictionary of JSON types. Its keys are stored with the job, so they are literals.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from aml.app.stored_report import write_study
from aml.core.errors import InputError
from aml.core.registry import KERNEL_NAMES, get_backend_spec
from aml.datasets.source import Source
from aml.reports.report import Report
from aml.reports.studies.campaign_comparison import comparison_report
from aml.reports.studies.double_descent import descent_report
from aml.reports.studies.few_shot import few_shot_report
from aml.reports.studies.kernel_comparison import contest_report
from aml.reports.studies.kernel_diagnostics import diagnosis_report
from aml.reports.studies.training import training_report
from aml.studies import Progress
from aml.studies.campaign_comparison import compare
from aml.studies.double_descent import run_double_descents
from aml.studies.few_shot import few_shot_study
from aml.studies.kernel_comparison import head_to_head
from aml.studies.kernel_diagnostics import diagnose
from aml.studies.problem import Problem
from aml.studies.training import evaluate_training, train_encoding

NUMERIC_TOOLS = ("Regress", "Double descent")
_MIN_EVALUATION_ROWS = 21  # training uses up to 15, and a test needs more than 5


def run_study(
    kind: str, request: dict[str, Any], directory: Path, progress: Callable[..., None]
) -> None:
    compute = {"few-shot": _run_few_shot, "compare": _run_comparison, "study": _run_tool}[kind]
    report = compute(request, progress)
    progress(0, 0, "Drawing the figures")
    write_study(directory, report)


def _run_few_shot(request: dict[str, Any], progress: Progress) -> Report:
    study = few_shot_study(
        Source(**request["source"]).load(),
        all_sites=request["all_sites"],
        controls=request["controls"],
        subsets=request["subsets"],
        progress=progress,
    )
    return few_shot_report(study)


def _run_comparison(request: dict[str, Any], progress: Progress) -> Report:
    if any(
        name not in KERNEL_NAMES and get_backend_spec(name).is_remote for name in request["kernels"]
    ):  # a stored request may have been edited
        raise InputError(f"The app runs only local kernels, not kernels={request['kernels']}.")
    comparison = compare(
        Source(**request["source"]).load(),
        request["kernels"],
        request["acquisitions"],
        request["seeds"],
        method=request["methods"],
        budget=request["budget"],
        phases=request["phases"],
        progress=progress,
    )
    return comparison_report(comparison)


def _run_tool(request: dict[str, Any], progress: Progress) -> Report:
    problem = _load_problem(request["problem"], is_numeric=request["tool"] in NUMERIC_TOOLS)
    match request["tool"]:
        case "Diagnose":
            return diagnosis_report(diagnose(problem, progress=progress))
        case "Train":
            can_evaluate = problem.has_classes and len(problem.x) >= _MIN_EVALUATION_ROWS
            evaluation = evaluate_training(problem, progress=progress) if can_evaluate else None
            return training_report(problem, train_encoding(problem, progress=progress), evaluation)
        case "Regress":
            return contest_report(head_to_head(problem, progress=progress))
        case "Double descent":
            size, qubits = request["options"]["size"], request["options"]["qubits"]
            return descent_report(
                run_double_descents(problem, size=size, qubits=qubits, progress=progress)
            )
    raise InputError(f"Unknown tool {request['tool']!r}.")


def _load_problem(request: dict[str, Any], *, is_numeric: bool) -> Problem:
    target, has_classes = request["target"], request["has_classes"]
    if "table" in request:
        return Problem.from_table(Path(request["table"]), target, has_classes=has_classes)
    library = Source(**request["source"]).load()
    return Problem.from_library(library, target, has_classes=has_classes, numeric=is_numeric)
