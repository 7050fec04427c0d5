"""A run's status line, linked views and replay slider."""

from dataclasses import replace
from functools import partial

import streamlit as st

from aml import gp
from aml.acquisition.property_search import Best
from aml.app.linked_views import ColouringFactory, show_linked_views
from aml.app.open_run import OpenRun, get_next_sites
from aml.app.preview import get_labels_title
from aml.app.run_details import show_details
from aml.app.run_worker import RunWorker
from aml.app.site_panel import show_site_actions
from aml.app.widgets import escape_markdown
from aml.campaign.record import Record, Step
from aml.campaign.result import Result
from aml.campaign.site_plan import time_left
from aml.core.formatting import format_list
from aml.core.library import SIMULATED_NOTE, Pattern
from aml.plots.specifications.result_maps import build_labels_map
from aml.reports.properties import format_property_lines, summarise_properties

_STATUS_HELP = (
    "Uncertainty is the share of the sites that measuring them all is expected to reassign. FMI,"
    " the Fowlkes-Mallows index, is how far the map and the known labels agree on which pairs of"
    " sites belong together: 1 is full agreement. The labels never guide the campaign."
)


def _get_slider_key(run: OpenRun) -> str:
    """The key includes the revision, so that a new map resets the slider to the latest step."""
    steps = run.record.steps
    return f"replay-{run.directory.name}-{steps[-1].revision if steps else 0}"


def get_replayed_step(run: OpenRun) -> Step | None:
    """Return the slider's step, or None if that is the latest."""
    steps = run.record.steps
    step_number = st.session_state.get(_get_slider_key(run), len(steps))
    return steps[step_number - 1] if step_number < len(steps) else None


def show_run(run: OpenRun, worker: RunWorker, *, can_edit: bool, is_replaying: bool) -> None:
    step, steps = get_replayed_step(run), run.record.steps
    record, result = run.get_view(step)
    with st.container(gap="xsmall"):
        _show_status(run, record, result, worker if step is None else None)
    if step:
        later_sites = (scan.site for scan in run.record.journal.scans if scan.id > step.revision)
        next_sites = [site for site in later_sites if site is not None][:1]
    else:
        next_sites = get_next_sites(record, is_live=run.library is None)
    label_colourings: dict[str, ColouringFactory] = {}
    if (labels := run.labels) is not None:
        title = get_labels_title(run.library) if run.library else "The known phases"
        label_colourings[title] = lambda: build_labels_map(record.sites, labels).colouring

    def show_slider() -> None:
        st.slider(
            "Replay",
            0 if len(steps) < 2 else 1,
            max(len(steps), 1),
            len(steps),
            key=_get_slider_key(run),
            format="step %d",
            disabled=len(steps) < 2 or is_replaying,
        )

    outcome = run.identification_outcome
    show_linked_views(
        result,
        "run",
        outcome.identification if outcome and step is None else None,
        next_sites,
        best_sites=[best.measured_site] if (best := _get_best_site(result)) else [],
        extra_colourings=label_colourings,
        show_extra_controls=show_slider,
        get_excluded_scan=partial(_get_latest_pattern, record),
        show_site_controls=partial(show_site_actions, worker, record, result, can_edit=can_edit),
    )
    show_details(run, step)


def _get_latest_pattern(record: Record, site: int) -> Pattern | None:
    scans = record.journal.scans_by_site.get(site)
    if not scans or (scan := scans[-1]).pattern is None:
        return None
    return replace(scan.pattern, unit=record.unit, wavelength=record.wavelength)


def _show_status(run: OpenRun, record: Record, result: Result, worker: RunWorker | None) -> None:
    """`worker` is None when an earlier step is displayed."""
    journal, phase_map, steps = record.journal, result.phase_map, record.steps
    parts = [f"**{len(journal.good_scans)}** of {len(result.sites):,} sites {run.measured_label}"]
    scores = run.get_scores(steps[-1]) if steps else None
    if steps:
        parts += [f"phase regions **{len(phase_map.regions)}**"]
        parts += [f"uncertainty **{phase_map.uncertainty:.3f}**"]
    if scores:
        parts.append(f"agreement with the known labels (FMI, at most 1) **{scores.fmi:.2f}**")
    if (remaining := time_left(record)) and remaining.sites:
        parts.append(f"**{remaining}** on the instrument")
    mapped_revision = steps[-1].revision if steps else 0
    if unmapped_count := sum(scan.id > mapped_revision for scan in journal.good_scans.values()):
        is_working = worker and worker.holds_run and not (run.watched_directory and journal.pending)
        badge_text = (
            "The map is being made" if is_working else f"Scans not yet in the map: {unmapped_count}"
        )
        parts.append(f":gray-badge[{badge_text}]")
    elif worker and worker.is_busy and not worker.is_running:
        parts.append(":gray-badge[Working…]")
    if phase_map.unknown.any():
        parts.append(f":gray-badge[{phase_map.unknown.sum()} sites are unknown: no usable scan]")
    if phase_map.converged:
        parts.append(":green-badge[The map is sure]")
    elif len(journal.attempt_counts) >= (record.plan.budget or len(result.sites)):
        parts.append(":orange-badge[The budget is spent]")
    st.markdown(" · ".join(parts), help=_STATUS_HELP)
    if record.settings.objective:
        st.markdown(escape_markdown(_format_best_site(result)))
    if notes := _build_notes(run, record, result):
        st.caption(escape_markdown(" ".join(notes)))


def _get_best_site(result: Result) -> Best | None:
    """Return None until TensorFlow, which a prediction needs, has loaded in the background."""
    if not (result.settings.objective and result.region_names):
        return None
    gp.start_preload()
    return result.best if gp.is_loaded() else None


def _format_best_site(result: Result) -> str:
    if _get_best_site(result) is None:
        return f"Seeking {result.settings.objective}. There is no best site yet."
    *site_lines, _map_line = format_property_lines(
        summarise_properties(result) | {"properties": {}}
    )
    return " ".join(site_lines)


def _build_notes(run: OpenRun, record: Record, result: Result) -> list[str]:
    names = result.sites.names
    notes = [SIMULATED_NOTE] if record.notes.is_simulated else []
    if method_limits := record.settings.describe_method_limits():
        notes.append(method_limits)
    if flagged_sites := [
        f"{names[s]} ({flag})" for s, flag in result.flags.items() if flag != "excluded"
    ]:
        notes.append(f"Left out of the map: {format_list(flagged_sites)}.")
    if record is not run.record:
        return [*notes, "This is an earlier step. Move the slider to its end to change the run."]
    outcome = run.identification_outcome
    if outcome and outcome.error_message:
        notes.append(f"The crystal phases were not named. {outcome.error_message}")
    elif outcome and outcome.revision != record.journal.revision:
        notes.append(f"The crystal phases are those of {outcome.scan_count} scans.")
    if run.is_identifying:
        notes.append("Fitting the candidates…")
    return notes
