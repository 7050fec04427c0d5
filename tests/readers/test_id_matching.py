import numpy as np
import pytest

import aml
from aml.readers.id_matching import SiteIdMatcher


@pytest.mark.parametrize(
    ("stem", "rows"),
    [
        ("7", [7]),
        ("scan007", [7]),
        ("wafer2_site7", [7]),
        ("7_retry2", [7]),
        ("7 (1)", [7]),
        ("7_2", [2, 7]),
        ("7_2027-01-02_09-05-03", [7]),
        ("02.01.2027 7", [7]),
        ("7_09-05-03", [7]),
        ("A7", []),
        ("wafer2_site99", []),
    ],
)
def test_file_stem_matches_by_id_only(stem, rows):
    assert SiteIdMatcher(aml.Sites(np.ones((10, 2)))).find_candidate_rows(stem) == rows


SIGNED_IDS = ("7", "-7", "2_4", "-2_4", "2_-4", "3_1", "5", "+6", "x5_y3", "-1.5")


@pytest.mark.parametrize(
    ("stem", "expected_id"),
    [
        ("wafer_-7", "-7"),
        ("wafer_\N{MINUS SIGN}7", "-7"),
        ("wafer--07", "-7"),
        ("wafer5_site_-7", "-7"),
        ("'-7", "-7"),
        ("wafer-7", "7"),
        ("wafer - 7", "7"),
        ("wafer_+7", "7"),
        ("site-7", "7"),
        ("2027-01-02-7", "7"),
        ("2027-01-02_-7", "-7"),
        ("wafer_6", "+6"),
        ("'-2_4", "-2_4"),
        ("wafer_-2_4_retry", "-2_4"),
        ("wafer_2_-4", "2_-4"),
        ("wafer-2-4", "2_4"),
        ("wafer_-1.5", "-1.5"),
        ("wafer_-5", None),
        ("wafer_-0.5", None),
        ("'-3_1", None),
        ("3_-1", None),
        ("x-5_y3", None),
    ],
)
def test_sign_is_part_of_id(stem, expected_id):
    rows = SiteIdMatcher(
        aml.Sites(np.ones((len(SIGNED_IDS), 2)), ids=SIGNED_IDS)
    ).find_candidate_rows(stem)
    assert [SIGNED_IDS[row] for row in rows] == ([expected_id] if expected_id else [])
