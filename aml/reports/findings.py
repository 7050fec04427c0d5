"""Describe a phase map in sentences. They avoid "measured", since scans can be simulated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from aml.campaign.result import Result
from aml.core.arrays import Bools
from aml.core.formatting import format_list
from aml.core.library import AXIS_TITLES, Sites
from aml.core.registry import get_backend_spec
from aml.mapping.regions import Region
from aml.plots.specifications.result_maps import get_computed_origin

MIN_CONFIDENCE = 0.8  # below this, a site is on a boundary or far from any scan
_MAX_DESCRIBED_REGIONS = 12  # with a sentence each; the table lists all regions
_MAX_DESCRIBED_COLUMNS = 5  # composition columns per sentence
_MAX_DESCRIBED_PEAKS = 3  # peak positions per sentence


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_origin_cautions(title: str) -> list[str]:
    if not (origin := get_computed_origin(title)):
        return []
    return [f"The patterns are {origin}: a computer made them, and no sample was scanned."]


def format_map_cautions(result: Result) -> list[str]:
    lines, backend = format_origin_cautions(result.title), result.settings.backend
    if backend != "exact" and not get_backend_spec(backend).is_hardware:
        execution = (
            "came from IonQ's cloud simulator"
            if get_backend_spec(backend).is_remote
            else "was emulated locally"
        )
        lines.append(f"The quantum kernel {execution}. No quantum computer was used.")
    return lines


def format_map_lines(result: Result, summary: Mapping[str, Any]) -> list[str]:
    """Describe the region count, each region, and any mixtures and outliers."""
    regions, site_count, measured_count = result.regions, len(result.sites), summary["measured"]
    if not regions:
        all_sites = format_count(site_count, "site")
        return [f"There is no map yet: none of the {all_sites} has a usable scan."]
    basis = (
        f"from a scan of each of its {format_count(site_count, 'site')}"
        if measured_count == site_count
        else f"from scans of {measured_count:,} of its {site_count:,} sites"
    )
    verb_phrase = (
        "has" if result.settings.fixed_phase_count is None else "was divided, as asked, into"
    )
    if "examples" in summary:
        verb_phrase = f"was classified by {len(summary['examples']):,} labelled examples into"
    lines = [f"The library {verb_phrase} {format_count(len(regions), 'phase region')}, {basis}."]
    regions_by_size = sorted(regions, key=lambda region: -region.sites)
    lines += [
        _describe_region(result, region) for region in regions_by_size[:_MAX_DESCRIBED_REGIONS]
    ]
    if smaller_regions := regions_by_size[_MAX_DESCRIBED_REGIONS:]:
        site_count_text = format_count(sum(region.sites for region in smaller_regions), "site")
        lines.append(f"Smaller regions: {len(smaller_regions)}, with {site_count_text} in all.")
    if mixture_site_names := [result.sites.names[mixture.site] for mixture in result.mixtures]:
        lines.append(
            "The patterns of two regions are mixed at"
            f" {format_count(len(mixture_site_names), 'site')}: {format_list(mixture_site_names)}."
        )
    if outlier_names := summary.get("unlike_any_example"):
        lines.append(
            f"The class is only a guess at {format_count(len(outlier_names), 'site')}, where the"
            f" pattern is like no example's: {format_list(outlier_names)}."
        )
    if suggested_names := summary.get("label_next"):
        lines.append(f"The sites most worth labelling next are {format_list(suggested_names, 10)}.")
    return lines


def format_uncertainty_lines(result: Result, summary: Mapping[str, Any]) -> list[str]:
    """Describe the map's uncertainty, scores and flagged scans, and the run's stop reason."""
    phase_map, lines = result.phase_map, []
    if result.regions:
        low_confidence_count = int((phase_map.confidence < MIN_CONFIDENCE).sum())
        interpretation = (
            f"by its own estimate, {phase_map.uncertainty:.1%} of the sites may be misplaced"
            if phase_map.uncertainty < 1
            else "the regions themselves are still in doubt"
        )
        lines.append(
            f"The map's uncertainty is {phase_map.uncertainty:.3f}: {interpretation}. Confidence"
            f" is under {MIN_CONFIDENCE} at {low_confidence_count:,} of the"
            f" {format_count(len(result.sites), 'site')}."
        )
    if unknown_count := summary["unknown_sites"]:
        lines.append(
            f"Part of the library gave no usable scan, so nothing is known of"
            f" {format_count(unknown_count, 'site')} there."
        )
    if reason := summary.get("stopped_because"):
        is_reason_sufficient = not result.regions or phase_map.converged or summary.get("best")
        convergence_note = "" if is_reason_sufficient else " The map is not yet sure."
        lines.append(f"The run stopped because {reason}.{convergence_note}")
    if "fmi" in summary:
        lines.append(
            f"Against the library's labels, the map scores FMI {summary['fmi']:.3f} and ARI"
            f" {summary['ari']:.3f}, where 1 is full agreement."
        )
    if flagged_count := sum(flag != "excluded" for flag in result.flags.values()):
        lines.append(
            f"The map lacks {format_count(flagged_count, 'scan')}: bad, missing or skipped."
        )
    return lines


def _get_region_mask(result: Result, region: Region) -> Bools:
    return result.phase_map.known_labels == region.number


def _describe_region(result: Result, region: Region) -> str:
    default_name = f"Region {region.number}"
    name = default_name if region.name == default_name else f"{default_name}, {region.name},"
    fraction = region.sites / len(result.sites)
    line = (
        f"{name} has {format_count(region.sites, 'site')}"
        f" ({'under 1%' if fraction < 0.01 else f'{fraction:.0%}'}),"
        f" at {_format_composition_ranges(result.sites, _get_region_mask(result, region))}."
    )
    if region.pattern is None:
        return f"{line} None of them has a scan."
    if not region.peaks:
        return f"{line} Its typical pattern has no sharp peak."
    axis_prefix = f"{AXIS_TITLES[region.pattern.unit]} = " if region.pattern.unit else ""
    peaks = ", ".join(f"{position:.4g}" for position in region.peaks[:_MAX_DESCRIBED_PEAKS])
    subject = "peak is" if len(region.peaks) == 1 else "peaks are"
    return f"{line} Its main {subject} at {axis_prefix}{peaks}."


def _format_composition_ranges(sites: Sites, region_mask: Bools) -> str:
    """Format the region's range in the columns whose means differ most from the library's."""
    values = sites.compositions
    offsets = np.abs(values[region_mask].mean(axis=0) - values.mean(axis=0))
    ranked_columns = np.argsort(-offsets / values.std(axis=0).clip(1e-12), kind="stable")
    parts = []
    for column in sorted(ranked_columns[:_MAX_DESCRIBED_COLUMNS]):
        # Resolve two significant digits of the column's range, regardless of its offset.
        decimals = max(0, 1 - int(np.floor(np.log10(np.ptp(values[:, column]) * 0.999 or 1))))
        bounds = (
            f"{reduce(values[region_mask, column]):.{decimals}f}" for reduce in (np.min, np.max)
        )
        parts.append(f"{sites.elements[column]} {' to '.join(dict.fromkeys(bounds))}")
    return ", ".join(parts)


def build_region_summary_table(result: Result) -> pd.DataFrame:
    phase_map, sites = result.phase_map, result.sites
    table = pd.DataFrame(
        {
            "Region": region.number,
            "Name": region.name,
            "Sites": region.sites,
            "Scans": int(phase_map.measured[_get_region_mask(result, region)].sum()),
            "Mean confidence": round(
                phase_map.confidence[_get_region_mask(result, region)].mean(), 2
            ),
            "Typical site": "" if region.site is None else sites.describe(region.site),
        }
        for region in result.regions
    )
    has_custom_names = any(region.name != f"Region {region.number}" for region in result.regions)
    return table if has_custom_names else table.drop(columns="Name", errors="ignore")
