"""The page of the few-shot study."""

import streamlit as st

from aml.app.report_view import StudySelection, show_persistent_widget, show_study
from aml.app.source_widgets import choose_source, load_source_library
from aml.app.widgets import escape_markdown
from aml.reports.studies.descriptions import describe_kernels


def show_page() -> None:
    st.subheader("Does a quantum kernel learn from fewer patterns?", anchor=False)
    kernels = "quantum-exact", "quantum-aria", "rbf", "cosine"
    st.caption(escape_markdown(describe_kernels(kernels, "patterns")))
    show_study("few-shot", "Run the study", _show_form)


def _show_form() -> StudySelection | None:
    with st.sidebar:
        source = choose_source(brief=True, collapsed=True)
        all_sites = bool(source and source.name == "fe-ga-pd") and show_persistent_widget(
            st.toggle,
            "All of Fe-Ga-Pd",
            key="all_sites",
            help="Otherwise, the paper's 20 patterns.",
        )
        controls = show_persistent_widget(
            st.toggle,
            "Controls",
            key="controls",
            help="Adds a kernel that learns nothing, classical ones with the quantum noise's"
            " ridge, and equal tuning for all. Slower.",
        )
        subset_count = show_persistent_widget(
            st.number_input, "Subsets a size", 2, 100, 20, key="subsets"
        )
    if source is None:
        st.info("Give a wafer's files, with its known phases, in the sidebar.")
        return None

    library = load_source_library(source)
    return StudySelection(
        library.name,
        f"The few-shot study of {library.title}",
        "A Gaussian process classifier is trained on 5 to 19 patterns with each kernel, and tested"
        " on the rest. That is done with the library's phase labels, and with labels engineered to"
        " favour the quantum kernel.",
        {
            "source": source.to_options(),
            "fingerprint": library.fingerprint,
            "all_sites": all_sites,
            "controls": controls,
            "subsets": subset_count,
        },
    )
