import numpy as np
import pytest
from helpers import compute_misassigned_fraction

import aml

pytestmark = pytest.mark.slow


def test_substrate_detected_in_later_scans_is_excluded_from_all(tmp_path):
    options = {"phases": ["perovskite", "fluorite"], "sites": 60, "least_share": 0.3, "seed": 3}
    without_substrate, with_substrate = (
        aml.simulate_wafer(**options),
        aml.simulate_wafer(substrate="Si", **options),
    )
    order = np.random.default_rng(0).permutation(60)
    with aml.Campaign(without_substrate.sites, without_substrate.axis, store=tmp_path) as campaign:
        for site in order[:6]:
            campaign.tell(site, without_substrate.pattern(site))
        assert campaign.result().preparation.excluded == ()
    with aml.Campaign.open(tmp_path) as campaign:
        for site in order[6:32]:
            campaign.tell(site, with_substrate.pattern(site))
        result = campaign.result()
    [(low, high)] = result.preparation.excluded
    assert low < 69.13 < high
    assert (
        compute_misassigned_fraction(
            without_substrate.labels[order[:32]], result.phase_map.labels[order[:32]]
        )
        == 0
    )
    expected = result.preparation.encode(without_substrate.patterns[order[0]])
    np.testing.assert_allclose(result.prepared[order[0]], expected)
