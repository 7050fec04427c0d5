"""Tables and summary of a library that was classified from labelled examples."""

from typing import Any

import numpy as np
import pandas as pd

from aml.campaign.result import Classified, Result
from aml.core.formatting import format_list


def build_class_tables(result: Result) -> dict[str, pd.DataFrame]:
    """Return tables by file stem; empty unless `result` is `Classified`."""
    if not isinstance(result, Classified):
        return {}
    return {"classes": _build_class_table(result), "label_next": _build_label_next_table(result)}


def _build_class_table(result: Classified) -> pd.DataFrame:
    """Tabulate each site's class and class probabilities, which are NaN at unknown sites."""
    phase_map, site_indices = result.phase_map, np.arange(len(result.sites))
    probabilities = np.where(phase_map.unknown[:, None], np.nan, phase_map.probabilities)
    table = pd.DataFrame(result.sites.columns()).assign(
        region_name=[result.names.get(label, "unknown") for label in phase_map.known_labels],
        confidence=phase_map.confidence,
        example=np.isin(site_indices, list(result.examples)),
        unlike_any_example=result.unlike,
    )
    return table.assign(
        **{f"p({name})": probabilities[:, label] for label, name in result.names.items()}
    )


def _build_label_next_table(result: Classified) -> pd.DataFrame:
    """Include an empty `phase` column, which the user fills in to supply more examples."""
    phase_map, site_indices = result.phase_map, result.label_next
    table = pd.DataFrame(result.sites.columns()).iloc[site_indices]
    return table.assign(
        best_guess=[result.names[label] for label in phase_map.labels[site_indices]],
        confidence=phase_map.confidence[site_indices],
        unlike_any_example=result.unlike[site_indices],
        phase="",
    )


def summarise_classes(result: Result) -> dict[str, Any]:
    """Return the classification entries of summary.json; empty for a clustered map."""
    if not isinstance(result, Classified):
        return {}
    site_names = result.sites.names
    return {
        "examples": {
            site_names[site]: result.names[label] for site, label in result.examples.items()
        },
        "unlike_any_example": [site_names[site] for site in np.flatnonzero(result.unlike)],
        "label_next": [site_names[site] for site in result.label_next],
    }


def format_example_lines(result: Classified) -> list[str]:
    site_names = result.sites.names
    lines = [
        f"The sites were classified from {len(result.examples)} examples of {len(result.names)}"
        " classes. classes.csv has each site's probabilities."
    ]
    if outlier_names := [site_names[site] for site in np.flatnonzero(result.unlike)]:
        lines.append(
            f"Unlike any example, and perhaps of another class: {format_list(outlier_names, 10)}."
            " The class given to such a site is only a guess."
        )
    if suggested_names := [site_names[site] for site in result.label_next]:
        lines.append(
            f"Most worth labelling next: {', '.join(suggested_names)}. Fill in the column phase of"
            " label_next.csv, and add that file with another --examples."
        )
    return lines
