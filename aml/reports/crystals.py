"""The report and output files of an identification."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from aml.core.formatting import format_list
from aml.phases.result import UNIDENTIFIED, Identification
from aml.plots.fields import count_fields, plot_fields, plot_misfit, plot_phase
from aml.plots.patterns import plot_fit
from aml.reports.crystal_tables import build_crystal_tables, build_phases_table
from aml.reports.crystal_verdict import format_crystal_verdict, format_scan_title
from aml.reports.findings import format_count, format_origin_cautions
from aml.reports.method_description import describe_identification_method
from aml.reports.output_files import make_file_stem
from aml.reports.provenance import INPUTS_HEADING, METHOD_HEADING
from aml.reports.report import Report

_MAX_FIT_FIGURES = 50  # drawing a scan's figure takes longer than fitting the scan
# Files that only some identifications write. Stale copies are deleted.
_OPTIONAL_FILE_GLOBS = (
    *("weight_fractions.csv", "lattices.csv"),
    *("phase_diagram.*", "misfit.*", "crystal_*", "fit_*"),
)
_HEADINGS = {
    "number": "Number",
    "phase": "Phase",
    "structure": "Structure",
    "scans": "Found in",
    "mean_fraction": "Mean share",
    "max_fraction": "Largest share",
} | {edge: f"{edge} (Å)" for edge in "abc"}
# Keyed by the first word of the figure's file stem.
_CAPTIONS = {
    "phase": "Fields: the sites that hold the same crystal phases, which are given by number.",
    "misfit": "What the phases leave unexplained. Where that is high, a phase may be missing.",
    "crystal": "One crystal phase's share of the signal, and its lattice where it is present.",
    "fit": "A scan with its fit, each phase's part, and what is left over.",
}


def build_identification_report(
    found: Identification, *, command: str = "", sections: Mapping[str, list[str]] | None = None
) -> Report:
    """`sections` lists the inputs and omitted data, which only the caller knows."""
    verdict = format_crystal_verdict(found)
    if found.sites is None and np.isfinite(found.misfit).sum() > _MAX_FIT_FIGURES:
        verdict.append(f"Only the {_MAX_FIT_FIGURES} worst fits are drawn.")
    summary = json.dumps(summarise_identification(found), indent=2, ensure_ascii=False)
    pictures = _build_map_figures(found) | _build_fit_figures(found)
    read = [f"{format_count(len(found.names), 'scan')}: {format_list(found.names)}."]
    return Report(
        f"Crystal phases of {found.title}",
        verdict,
        build_crystal_tables(found),
        {},
        pictures,
        {"summary.json": summary + "\n"},
        cautions=format_origin_cautions(found.title),
        summary_tables={"Crystal phases": _build_summary_table(found)},
        captions={name: _CAPTIONS[name.partition("_")[0]] for name in pictures},
        sections={
            INPUTS_HEADING: read,
            **(sections or {}),
            METHOD_HEADING: describe_identification_method(found),
        },
        command=command,
        optional_file_globs=_OPTIONAL_FILE_GLOBS,
    )


def summarise_identification(found: Identification) -> dict[str, Any]:
    """Return a JSON-serialisable summary, with None for unknown values."""
    phases = json.loads(build_phases_table(found).to_json(orient="records"))
    unidentified = found.fractions.get(UNIDENTIFIED, np.zeros(len(found.names)))
    return {
        "title": found.title,
        "scans": len(found.names),
        "scans_without_fractions": found.fields.count(()),
        "crystal_phases": [
            row | {"twins": list(phase.twins)}
            for row, phase in zip(phases, found.phases, strict=True)
        ],
        "fields": [{"phases": list(field), "scans": n} for field, n in count_fields(found)],
        "mean_unidentified": _reduce_finite(np.mean, unidentified),
        "median_misfit": _reduce_finite(np.median, found.misfit),
        "worst_misfit": _reduce_finite(np.max, found.misfit),
        "notes": found.notes,
    }


def _reduce_finite(measure: Callable[..., Any], values: Any) -> float | None:
    known = values[np.isfinite(values)]
    return float(measure(known)) if len(known) else None


def save_identification(
    identification: Identification,
    out: str | Path,
    *,
    figures: str | Sequence[str] = "png",
    command: str = "",
) -> dict[str, Any]:
    """Write the tables, figures, verdict, report and summary, and return the summary."""
    build_identification_report(identification, command=command).save(out, figures)
    return summarise_identification(identification)


def _build_summary_table(found: Identification) -> pd.DataFrame:
    table = build_phases_table(found).round({"mean_fraction": 2, "max_fraction": 2})
    for edge in "abc":
        table[edge] = table[edge].map("{:.4f}".format, na_action="ignore")
    shown = table[[*_HEADINGS]].rename(columns=_HEADINGS)
    return shown.loc[:, (shown.notna() & shown.ne("")).any()]


def _build_map_figures(found: Identification) -> dict[str, Callable[[], Figure]]:
    if (sites := found.sites) is None:
        return {}
    return {
        "phase_diagram": partial(plot_fields, found, sites),
        "misfit": partial(plot_misfit, found, sites),
    } | {
        make_file_stem("crystal", number, phase.name): partial(plot_phase, found, sites, phase)
        for number, phase in enumerate(found.phases, 1)
        if not phase.is_substrate
    }


def _build_fit_figures(found: Identification) -> dict[str, Callable[[], Figure]]:
    worst_first = np.argsort(-found.misfit)[: np.isfinite(found.misfit).sum()].tolist()

    def make_factory(row: int, opening: str = "") -> Callable[[], Figure]:
        title = (
            f"{opening}{format_scan_title(found, row)}, with a misfit of {found.misfit[row]:.1%}"
        )
        return partial(plot_fit, found, row, title)

    if found.sites is None:
        rows = worst_first[:_MAX_FIT_FIGURES]
        return {make_file_stem("fit", row + 1, found.names[row]): make_factory(row) for row in rows}
    return {
        f"fit_{kind}": make_factory(worst_first[rank], f"{found.title}, {kind} fit: ")
        for kind, rank in (("worst", 0), ("typical", len(worst_first) // 2))
        if worst_first
    }
