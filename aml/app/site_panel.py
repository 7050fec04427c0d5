"""The buttons that edit a run at the selected site."""

from operator import methodcaller

import streamlit as st

from aml.app import actions
from aml.app.run_worker import RunWorker
from aml.campaign.record import Record
from aml.campaign.result import Result
from aml.core import limits


def show_site_actions(
    worker: RunWorker, record: Record, result: Result, site: int, *, can_edit: bool
) -> None:
    def show_button(label: str, key: str, method_name: str, index: int) -> None:
        """Call the campaign's method with `index`, and the value of the widget `key` if any."""

        def handle_click() -> None:
            values = [st.session_state[key]] if key in st.session_state else []
            actions.edit_run(worker, methodcaller(method_name, index, *values))

        st.button(
            label,
            key=f"do-{key}",
            disabled=not can_edit,
            on_click=actions.create_click_handler(handle_click),
        )

    names = result.region_names
    region = int(result.phase_map.labels[site])
    if site not in record.journal.good_scans:
        show_button("Measure next", "choose", "choose", site)
    elif names:
        region_count = record.settings.fixed_phase_count or min(max(names) + 2, limits.MAX_PHASES)
        st.selectbox(
            "This site belongs to",
            range(region_count),
            region,
            lambda number: names.get(number, f"A new region ({number})"),
            key=(key := f"region-{site}-{region}"),
        )
        show_button("Correct", key, "correct", site)
    if names and not result.phase_map.unknown[site]:
        st.text_input(
            f"A name for region {region}",
            max_chars=80,
            key=(key := f"name-{region}"),
            placeholder="such as bcc Fe",
        )
        show_button("Name region", key, "name_region", region)
    if worker.is_running:
        st.caption("Pause the run to change it.")
