"""The page that compares methods, kernels and acquisitions."""

import streamlit as st

from aml.acquisition.scoring import ACQUISITIONS
from aml.app.report_view import StudySelection, show_persistent_widget, show_study
from aml.app.source_widgets import choose_source, load_source_library
from aml.app.widgets import escape_markdown
from aml.campaign.settings import METHODS
from aml.core import limits
from aml.core.registry import KERNEL_NAMES, format_backend_name
from aml.reports.studies.descriptions import FMI_DESCRIPTION, describe_kernels
from aml.studies.campaign_comparison import list_method_acquisitions

_METHOD_TITLES = {"default": "Default", "published": "Published loop"}


def show_page() -> None:
    st.subheader("Compare methods, kernels and acquisitions", anchor=False)
    show_study("compare", "Run the comparison", _show_form)


def _show_form() -> StudySelection | None:
    with st.sidebar:
        source = choose_source(brief=True, collapsed=True)
        methods = show_persistent_widget(
            st.multiselect,
            "Methods",
            METHODS,
            ["default"],
            _METHOD_TITLES.__getitem__,
            key="methods",
            help="The published loop is the source paper's: spectral clusters, a GPflow VGP"
            " classifier, and plain entropy.",
        )
        kernels = show_persistent_widget(
            st.multiselect,
            "Kernels",
            [*KERNEL_NAMES, "aria"],
            ["quantum", "cosine"],
            format_backend_name,
            key="kernels",
        )
        acquisitions = _choose_acquisitions() if "default" in methods else ["entropy"]
        phases = show_persistent_widget(
            st.number_input,
            "Number of phases",
            2,
            limits.MAX_PHASES,
            None,
            key="told_phases",
            placeholder="Counted from the scans",
            help="Every campaign is told it, as the published loop was in its paper.",
        )
        seed_count = show_persistent_widget(st.number_input, "Seeds", 2, 50, 5, key="seeds")
        budget = show_persistent_widget(st.number_input, "Budget (sites)", 2, 300, 40, key="sites")
    st.caption(escape_markdown(f"{FMI_DESCRIPTION} {describe_kernels(kernels, 'patterns')}"))
    if not (source and methods and kernels and acquisitions):
        st.info("Give a wafer, a method, a kernel and an acquisition in the sidebar.")
        return None
    library = load_source_library(source)
    campaign_count = (
        len(kernels) * len(list_method_acquisitions(methods, acquisitions)) * seed_count
    )
    return StudySelection(
        library.name,
        f"The comparison on {library.title}",
        f"This runs {campaign_count} campaigns of {budget} sites on all cores, and plots how fast "
        "each learns the map, with 95% intervals.",
        {
            "source": source.to_options(),
            "fingerprint": library.fingerprint,
            "kernels": kernels,
            "acquisitions": acquisitions,
            "seeds": seed_count,
            "methods": methods,
            "budget": budget,
            "phases": phases or "auto",
        },
    )


def _choose_acquisitions() -> list[str]:
    return show_persistent_widget(
        st.multiselect,
        "Acquisitions",
        list(ACQUISITIONS),
        ["entropy", "random"],
        key="acquisitions",
        help="How the default method chooses the next site. Entropy goes where the map is least"
        " sure.",
    )
