"""The tables, summary, sentences and map colourings of a result's properties."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from aml.campaign.result import Result
from aml.plots.specifications.result_maps import get_computed_origin
from aml.plots.specifications.site_map import Values

_MIN_STRUCTURE_PROBABILITY = 0.9  # above this, a property is reported as following the regions


def _get_origin(result: Result) -> str:
    """Return the label of values that are not predicted: measured, simulated or synthetic."""
    return get_computed_origin(result.title) or "measured"


def build_property_tables(result: Result) -> dict[str, pd.DataFrame]:
    """Return the per-site values and the per-region ranges, keyed by file stem."""
    if not result.property_maps:
        return {}
    columns: dict[str, Any] = result.sites.columns() | {"phase": result.phase_map.known_labels}
    ranges = []
    for name, property_map in result.property_maps.items():
        columns_by_suffix = {
            _get_origin(result): property_map.measured,
            "predicted": property_map.mean,
            "low": property_map.low,
            "high": property_map.high,
        }
        columns |= {f"{name} {suffix}": values for suffix, values in columns_by_suffix.items()}
        ranges += [{"property": name} | row for row in _compute_ranges(result, name)]
    return {"properties": pd.DataFrame(columns), "property_ranges": pd.DataFrame(ranges)}


def _compute_ranges(result: Result, name: str) -> list[dict[str, Any]]:
    """Return one row per region and `source`, so that no range mixes data with predictions."""
    property_map = result.property_maps[name]
    values_by_source = {
        _get_origin(result): property_map.measured,
        "predicted": np.where(np.isnan(property_map.measured), property_map.mean, np.nan),
    }
    rows = []
    for number, region_name in result.region_names.items():
        for source, values in values_by_source.items():
            selected = values[(result.phase_map.known_labels == number) & np.isfinite(values)]
            if len(selected):
                minimum, median, maximum = np.quantile(selected, [0, 0.5, 1]).tolist()
                rows.append(
                    {"region": number, "region_name": region_name, "source": source}
                    | {"sites": len(selected), "min": minimum, "median": median, "max": maximum}
                )
    return rows


def get_property_values(result: Result, name: str) -> Values:
    """Return measured values, and predictions elsewhere, ± the model's standard deviation."""
    property_map = result.property_maps[name]
    is_predicted = np.isnan(property_map.measured) & np.isfinite(property_map.mean)
    values = np.where(is_predicted, property_map.mean, property_map.measured)
    title = f"{name}, {_get_origin(result)} and predicted" if is_predicted.any() else name
    return Values(values, title, errors=property_map.deviation)


def summarise_properties(result: Result) -> dict[str, Any]:
    """Return the summary.json entries for the properties and, in a search, the best site."""
    summary: dict[str, Any] = {}
    for name, property_map in result.property_maps.items():
        summary.setdefault("properties", {})[name] = {
            "measured": int(np.isfinite(property_map.measured).sum()),
            "chance_of_following_regions": None
            if np.isnan(property_map.structure_probability)
            else property_map.structure_probability,
            "regions": _compute_ranges(result, name),
        }
    if summary:
        summary["property_origin"] = _get_origin(result)
    if result.settings.objective:
        summary |= {"sought": result.settings.objective, "within": result.settings.within}
        summary["best"] = _summarise_best_site(result)
    return summary


def _summarise_best_site(result: Result) -> dict[str, Any] | None:
    if (best := result.best) is None:
        return None
    sites, region_names = result.sites, {region.number: region.name for region in result.regions}
    site_fields = {"measured_id": sites.names[best.measured_site]}
    site_fields["measured_at"] = sites.describe(best.measured_site)
    if best.site is not None:
        site_fields |= {"id": sites.names[best.site], "at": sites.describe(best.site)}
    if best.region in region_names:
        site_fields["region_name"] = region_names[best.region]
    return asdict(best) | site_fields


def format_property_lines(summary: dict[str, Any]) -> list[str]:
    """Format the `summarise_properties` entries of `summary` as sentences."""
    lines = _format_best_site_lines(summary) if "sought" in summary else []
    for name, entry in summary.get("properties", {}).items():
        origin = summary["property_origin"]
        line = f"{name} has {origin} values at {entry['measured']:,} of the sites."
        for source, label in (origin, origin.capitalize()), ("predicted", "Predicted elsewhere"):
            if rows := [row for row in entry["regions"] if row["source"] == source]:
                line += f" {label}: {'; '.join(map(_format_range, rows))}."
        if (entry["chance_of_following_regions"] or 0) > _MIN_STRUCTURE_PROBABILITY:
            line += " It follows the phase map."
        lines.append(line)
    return lines


def _format_range(row: dict[str, Any]) -> str:
    bounds = dict.fromkeys(f"{row[key]:.4g}" for key in ("min", "max"))  # equal bounds appear once
    return f"{' to '.join(bounds)} in {row['region_name']}"


def _format_best_site_lines(summary: dict[str, Any]) -> list[str]:
    within = summary["within"] or ""
    constraint_text = (
        within and f" in {'the region of ' if within.startswith('site ') else ''}{within}"
    )
    if (best := summary["best"]) is None:
        return [
            f"No value of {summary['sought']} was recorded{constraint_text},"
            " so there is no best site."
        ]
    extreme = "highest" if best["is_maximum"] else "lowest"
    origin = summary["property_origin"]
    quantity = f"{best['name']} measured" if origin == "measured" else f"{origin} {best['name']}"
    lines = [
        f"The {extreme} {quantity}{constraint_text} is {best['measured_value']:.4g},"
        f" at site {best['measured_at']}."
    ]
    if best["site"] is not None:
        region = f", in {best['region_name']}" if "region_name" in best else ""
        lines.append(
            f"The {extreme} predicted is {best['value']:.4g} (90% interval {best['low']:.4g} to"
            f" {best['high']:.4g}), at site {best['at']}{region}."
        )
    state = "sure" if summary.get("converged") else "not yet sure"
    return [*lines, f"The phase map is {state}: its uncertainty is {best['map_uncertainty']:.3f}."]
