import numpy as np
import pytest

from aml.core.errors import InputError, Parameter
from aml.core.library import Sites
from aml.workflows.site_ids import parse_site_ids

GRID_IDS = ("-2_-4", "-2_4", "-1_4", "0_0", "2_-4", "2_4")


def create_sites(ids):
    fractions = np.linspace(0, 1, len(ids))
    return Sites(np.column_stack([fractions, 1 - fractions]), ("Fe", "Ga"), ids)


@pytest.mark.parametrize(
    ("ids", "text", "expected_rows"),
    [
        (GRID_IDS, "-2_4", (1,)),
        (GRID_IDS, "2_4, \N{MINUS SIGN}2_-4", (0, 5)),
        (GRID_IDS, "-2_-4--1_4", (0, 1, 2)),
        (GRID_IDS, "2_-4--1_4", (2, 3, 4)),
        (GRID_IDS, "-1_4 - 0_0", (2, 3)),
        (("A-1", "A-2", "A-3"), "a-02-A-3", (1, 2)),
        (("1", "2", "1-2"), "1-2", (2,)),
        (("1", "1-2", "2-3", "3"), "1 - 2-3", (0, 1, 2)),
    ],
)
def test_ids_and_ranges_may_contain_signs_and_hyphens(ids, text, expected_rows):
    assert parse_site_ids(text, create_sites(ids)) == expected_rows


@pytest.mark.parametrize(
    ("ids", "text", "expected_message"),
    [
        (GRID_IDS, "1_4", "not a site id"),
        (GRID_IDS, "-2_4-", "not a site id"),
        (("1", "1-2", "2-3", "3"), "1-2-3", "ambiguous range '1-2-3': 1 to 2-3 or 1-2 to 3"),
    ],
)
def test_unknown_or_ambiguous_item_is_rejected(ids, text, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        parse_site_ids(text, create_sites(ids))
    assert error.value.parameters == [Parameter("exclude")]
