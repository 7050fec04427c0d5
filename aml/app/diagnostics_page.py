"""The page for kernel diagnostics, encoding training, regression and double descent."""

from typing import NamedTuple

import streamlit as st

from aml.app.problem_form import choose_problem
from aml.app.report_view import StudySelection, show_persistent_widget, show_study
from aml.app.study_job import NUMERIC_TOOLS
from aml.app.widgets import escape_markdown
from aml.quantum.feature_maps import FEATURE_MAPS
from aml.reports.studies.descriptions import describe_kernels
from aml.studies.double_descent import DESCENT_FEATURE_MAPS, MAX_DESCENT_QUBITS

_COMPARED_KERNELS = (*FEATURE_MAPS, "projected", "rbf", "linear")


class _Tool(NamedTuple):
    kernels: tuple[str, ...]
    description: str


_TOOLS = {
    "Diagnose": _Tool(
        _COMPARED_KERNELS,
        "Ranks the quantum kernels against a tuned RBF by cross-validation, prices their shots,"
        " and explains the result.",
    ),
    "Train": _Tool(
        ("peters", "rbf", "cosine"),
        "Fits a weight for each feature by kernel-target alignment. For classes, it also tests"
        " whether that beats the cosine kernel.",
    ),
    "Regress": _Tool(
        _COMPARED_KERNELS,
        "Predicts a numeric property by kernel ridge regression, with equal tuning for every"
        " kernel.",
    ),
    "Double descent": _Tool(
        DESCENT_FEATURE_MAPS,
        "Without a ridge, test error peaks at a certain number of training rows. This shows where,"
        " for two small circuits, and whether your training size is near it.",
    ),
}


def show_page() -> None:
    st.subheader("Is a quantum kernel worth running?", anchor=False)
    show_study("study", "Run", _show_form)


def _show_form() -> StudySelection | None:
    name = show_persistent_widget(
        st.radio, "Tool", list(_TOOLS), horizontal=True, label_visibility="collapsed", key="tool"
    )
    tool = _TOOLS[name]
    st.caption(escape_markdown(describe_kernels(tool.kernels)))
    selection = choose_problem(numeric=name in NUMERIC_TOOLS)
    if isinstance(selection, str):
        st.info(escape_markdown(selection))
        return None
    options = _choose_descent_options(selection.row_count) if name == "Double descent" else {}
    return StudySelection(
        f"{selection.name} {name}",
        f"{name}: {selection.target} in {selection.name}",
        "\n\n".join([tool.description, escape_markdown(" ".join(selection.notes))]),
        {"tool": name, "problem": selection.request, "options": options},
    )


def _choose_descent_options(row_count: int) -> dict[str, int | None]:
    with st.sidebar:
        training_size = show_persistent_widget(
            st.number_input,
            "Your training size",
            1,
            None,
            None,
            key="size",
            placeholder=f"All {row_count}",
        )
        qubit_count = show_persistent_widget(
            st.number_input, "Qubits", 1, MAX_DESCENT_QUBITS, 3, key="descent_qubits"
        )
    return {"size": training_size, "qubits": qubit_count}
