"""Format a site plan as a table, a CSV file and a one-line summary."""

from pathlib import Path

import pandas as pd

from aml.campaign.site_plan import SitePlan
from aml.core.formatting import format_duration
from aml.reports.maps import build_site_table
from aml.reports.output_files import encode_csv, write_file


def plan_table(plan: SitePlan) -> pd.DataFrame:
    """One row per site, in visiting order. `hours` is the elapsed time at the end of its scan."""
    table = build_site_table(plan.sites, plan.order)
    if "id" not in table:
        table.insert(1, "id", table["site"])
    table.insert(0, "order", range(1, len(table) + 1), allow_duplicates=True)
    if plan.hours is not None:
        table.insert(len(table.columns), "hours", plan.hours.round(6), allow_duplicates=True)
    return table


def save_plan(plan: SitePlan, out: str | Path) -> Path:
    """Write `plan.csv` in the directory `out`, and return its path."""
    return write_file(Path(out, "plan.csv"), encode_csv(plan_table(plan)))


def format_plan_summary(plan: SitePlan) -> str:
    scanned_text = f", after the {plan.scanned:,} that are scanned" if plan.scanned else ""
    sites_text = f"{len(plan.order):,} of {len(plan.sites):,} sites{scanned_text}"
    if plan.hours is None:
        return f"{sites_text}. Give --exposure for the hours."
    total_hours = plan.hours.max(initial=0)
    time_text = f"{total_hours:,.2f} hours ({format_duration(3600 * total_hours)})"
    if plan.distance is None:
        return f"{sites_text}: {time_text}, without travel."
    return f"{sites_text}: {time_text}, with {plan.distance:,.6g} of travel in the unit of x and y."
