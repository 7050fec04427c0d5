"""The widgets that choose a property to maximise or minimise."""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st

from aml.campaign.settings import Settings

_DIRECTION_LABELS = {
    "": "Nothing: map the phases",
    "maximise": "The highest",
    "minimise": "The lowest",
}


def choose_objective(
    key: str,
    properties: Iterable[str],
    constraint_labels: Mapping[str, str] | None = None,
    current_settings: Settings | None = None,
    *,
    is_live: bool,
) -> dict[str, Any]:
    """Return the keyword arguments of `Campaign.seek`.

    `constraint_labels` maps each value of `within` to its label. A live run may not have received
    its properties yet, so their names can be typed.
    """
    objective, within = (
        (current_settings.objective, current_settings.within) if current_settings else (None, None)
    )
    names = list(dict.fromkeys([*([objective] if objective else []), *properties]))
    if not (names or is_live):
        st.caption("The table of these sites has no column of a property.")
        return {}
    current_direction = (
        ""
        if current_settings is None or not objective
        else "maximise"
        if current_settings.maximise
        else "minimise"
    )
    direction = st.selectbox(
        "Seek",
        _DIRECTION_LABELS,
        [*_DIRECTION_LABELS].index(current_direction),
        _DIRECTION_LABELS.__getitem__,
        key=f"aim-{key}",
    )
    if not direction:
        return {}
    name = st.selectbox("Property", names, key=f"property-{key}", accept_new_options=is_live)
    labels = ({within: within} if within else {}) | dict(constraint_labels or {})
    within = st.selectbox(
        "Within",
        labels,
        0 if within else None,
        lambda constraint: labels.get(constraint, constraint),
        key=f"within-{key}",
        placeholder="Anywhere",
        help="A region, a candidate's name, or “site A7” for the region that holds that site.",
        accept_new_options=True,
    )
    return {direction: name or "", "within": within}
