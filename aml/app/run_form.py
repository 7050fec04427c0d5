"""The form that builds a `RunRequest` and starts the run."""

from pathlib import Path
from typing import Any

import streamlit as st

from aml.app import source_widgets
from aml.app.actions import schedule_warm_up
from aml.app.charts import show_map
from aml.app.objective_form import choose_objective
from aml.app.preview import show_preview
from aml.app.run_controls import start_first_action
from aml.app.selection import switch_to_run
from aml.app.widgets import URL_BINDING_OPTIONS, escape_markdown, get_runs_directory
from aml.campaign.settings import METHODS
from aml.core import limits
from aml.core.formatting import format_list
from aml.core.library import Library, format_system_name
from aml.core.registry import KERNEL_NAMES, format_backend_name
from aml.plots.specifications.site_map import SiteMap
from aml.readers.tables.sites import SiteTable, read_site_table
from aml.reports.watched_directory import find_existing_scans
from aml.store.plan import Plan
from aml.workflows.requests import RunRequest, SettingOverrides
from aml.workflows.run_campaign import (
    RunInputs,
    check_watched_directory,
    create_run,
    get_run_directory,
)

_DEFAULT_BUDGET = 80
_REPLAY_MODE, _WATCH_MODE = "Replay a library", "Watch a folder"
_LOCAL_BACKENDS = ("exact", "aria")  # both run on this machine
_PERSISTENT_WIDGET_OPTIONS: dict[str, Any] = URL_BINDING_OPTIONS | {"persist_state": "session"}


def show_run_form(sidebar: Any) -> None:
    with sidebar:
        is_live = (
            st.radio(
                "Scans", (_REPLAY_MODE, _WATCH_MODE), key="scans", **_PERSISTENT_WIDGET_OPTIONS
            )
            == _WATCH_MODE
        )
        source = source_widgets.choose_watched() if is_live else source_widgets.choose_source()
        budget = st.number_input(
            "Budget (sites)", 1, value=_DEFAULT_BUDGET, key="budget", **_PERSISTENT_WIDGET_OPTIONS
        )
        objective_expander = st.expander("Seek a property")
        with st.expander("Candidates and a prior"):
            candidates, prior = source_widgets.choose_candidates(), source_widgets.choose_prior()
        with st.expander("Time on the instrument"):
            settings = _choose_timing()
        with st.expander("Method and kernel"):
            method_settings, encoding = _choose_method()
            settings |= method_settings
    if source is None:
        missing_input = "the folder to watch" if is_live else "its patterns"
        st.info(f"Give a composition table and {missing_input} in the sidebar.")
        return
    data: Library | SiteTable = (
        read_site_table(str(source.compositions), source.columns)
        if is_live
        else source_widgets.load_source_library(source)
    )
    with objective_expander:
        settings |= choose_objective("new", data.properties, is_live=is_live)
    request = RunRequest(
        source=source,
        overrides=SettingOverrides(settings, encoding=encoding),
        plan=Plan(
            budget=budget,
            candidates=str(candidates) if candidates else None,
            prior=str(prior) if prior else None,
        ),
        import_existing=is_live,  # the Watch button is disabled until the user accepts them
    )
    run_settings = request.overrides.build_settings()
    run_settings.build_stage(data.sites)  # show this error before a button is pressed
    title = data.title if isinstance(data, Library) else format_system_name(data.sites)
    st.subheader(
        escape_markdown(f"{title}: map {len(data.sites):,} sites by measuring a few"), anchor=False
    )
    keep_running = _show_watch_button(request) if is_live else _show_replay_buttons()
    if keep_running is not None:
        with create_run(request, RunInputs(source, data), get_runs_directory()) as campaign:
            run_directory = get_run_directory(campaign)
        switch_to_run(run_directory.name)
        start_first_action(run_directory, keep_running=keep_running)
        st.rerun()
    if isinstance(data, Library):
        show_preview(data)
    else:
        show_map(SiteMap(data.sites, "Sites"), "preview", 500)
    schedule_warm_up(run_settings)


def _choose_timing() -> dict[str, Any]:
    exposure = st.number_input(
        "Exposure (s)",
        0.0,
        value=None,
        step=10.0,
        key="exposure",
        help="The time at each site. With it, the run shows the time that is left.",
        **_PERSISTENT_WIDGET_OPTIONS,
    )
    speed = st.number_input(
        "Stage speed",
        0.0,
        value=None,
        step=1.0,
        key="speed",
        help="In the unit of x and y, a second. With it, travel is weighed in each choice.",
        **_PERSISTENT_WIDGET_OPTIONS,
    )
    return {"exposure": exposure, "stage_speed": speed}


def _choose_method() -> tuple[dict[str, Any], Path | None]:
    method = st.selectbox(
        "Method",
        list(METHODS),
        key="method",
        help="The published loop is the paper's, for comparison. The default makes better maps.",
        **_PERSISTENT_WIDGET_OPTIONS,
    )
    kernel = st.selectbox("Kernel", KERNEL_NAMES, key="kernel", **_PERSISTENT_WIDGET_OPTIONS)
    backend = st.selectbox(
        "Back end",
        _LOCAL_BACKENDS,
        format_func=format_backend_name,
        key="backend",
        disabled=kernel != "quantum",
        **_PERSISTENT_WIDGET_OPTIONS,
    )
    left_column, right_column = st.columns(2)
    phase_counts = ("auto", *range(1, limits.MAX_PHASES + 1))
    settings = {
        "method": method,
        "kernel": kernel,
        "backend": backend if kernel == "quantum" else "exact",
        "phases": left_column.selectbox(
            "Phases", phase_counts, key="phases", **_PERSISTENT_WIDGET_OPTIONS
        ),
        "seed": right_column.number_input("Seed", 0, key="seed", **_PERSISTENT_WIDGET_OPTIONS),
    }
    return settings, source_widgets.choose_encoding()


def _show_replay_buttons() -> bool | None:
    """Return True for Run, False for Step, and None until either is pressed."""
    with st.container(horizontal=True, vertical_alignment="center"):
        is_run_pressed, is_step_pressed = st.button("Run", type="primary"), st.button("Step")
        st.caption("The campaign sees a pattern only when it measures that site.")
    return is_run_pressed if is_run_pressed or is_step_pressed else None


def _show_watch_button(request: RunRequest) -> bool | None:
    source, plan = request.source, request.plan
    check_watched_directory(source, None, must_be_empty=False)
    can_start = True
    if existing_names := [file.name for file in find_existing_scans(source, plan.prior)]:
        names = format_list(existing_names, 3)
        label = f"Start from the scans that are already in the folder: {names}"
        can_start = st.checkbox(escape_markdown(label), key=f"existing-{source.watch}")
    with st.container(horizontal=True, vertical_alignment="center"):
        is_pressed = st.button("Watch", type="primary", disabled=not can_start)
        st.caption(
            "The page then says which sites to measure. Name each scan by its site's id."
            if can_start
            else "Tick the box if those scans are of this wafer. If not, watch an empty folder."
        )
    return True if is_pressed and can_start else None
