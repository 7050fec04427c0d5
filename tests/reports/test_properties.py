from dataclasses import replace

import numpy as np
import pytest

import aml
from aml.reports.properties import (
    build_property_tables,
    format_property_lines,
    get_property_values,
    summarise_properties,
)

pytestmark = pytest.mark.slow
MEASURED_COUNT = 15


@pytest.fixture(scope="module")
def result(library):
    campaign = aml.Campaign(library.sites, library.axis, kernel="cosine", maximise="gap")
    for site in campaign.ask(MEASURED_COUNT):
        gap = 1 + library.compositions[site, 0]
        campaign.tell(site, library.patterns[site], properties={"gap": gap})
    return campaign.result()


def test_ranges_separate_measurements_from_predictions(result):
    tables = build_property_tables(result)
    sites, ranges = tables["properties"], tables["property_ranges"]
    [*_, line] = format_property_lines(summarise_properties(result))
    texts = dict(zip(("measured", "predicted"), line.split("Predicted elsewhere:"), strict=True))
    is_measured = sites["gap measured"].notna()
    assert is_measured.sum() == MEASURED_COUNT
    for source, selected in ("measured", sites[is_measured]), ("predicted", sites[~is_measured]):
        expected = selected.groupby("phase")[f"gap {source}"].agg(["size", "min", "median", "max"])
        actual = ranges[ranges["source"] == source]
        np.testing.assert_allclose(actual[["sites", "min", "median", "max"]], expected)
        for region, row in expected.iterrows():
            assert f"{row['max']:.4g} in Region {region}" in texts[source]
    assert "Measured:" in texts["measured"]
    assert get_property_values(result, "gap").label == "gap, measured and predicted"


def test_fully_measured_property_has_no_predicted_range(result):
    complete = replace(result, properties={"gap": result.sites.compositions[:, 0]})
    assert set(build_property_tables(complete)["property_ranges"]["source"]) == {"measured"}
    assert "Predicted" not in format_property_lines(summarise_properties(complete))[-1]
    assert get_property_values(complete, "gap").label == "gap"


@pytest.mark.parametrize("origin", ["simulated", "synthetic"])
def test_computed_values_are_not_labelled_measured(result, library, origin):
    computed = replace(result, title=replace(library, name="wafer", origin=origin).title)
    lines = format_property_lines(summarise_properties(computed))
    tables = [table.to_csv() for table in build_property_tables(computed).values()]
    for text in (lines[0], lines[-1], *tables, get_property_values(computed, "gap").label):
        assert origin in text and "measured" not in text.lower()
