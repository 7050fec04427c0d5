import numpy as np
import public_crystals
import pytest

import aml

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]


def test_al_li_fe_has_its_six_phases_in_their_fields():
    found = aml.identify(aml.load_library("al-li-fe"), public_crystals.load_candidates("al-li-fe"))
    assert {public_crystals.parse_phase_number(phase.name) for phase in found.phases} == set(
        public_crystals.AL_LI_FE
    )
    assert public_crystals.compute_phase_set_accuracy(found) >= 0.9


def test_the_round_robin_is_found_among_all_the_cifs_and_weighed():
    scans, weighed = public_crystals.load_round_robin([3, 6])
    found = aml.identify(scans, public_crystals.load_candidates("cod"))
    assert set(found.fractions) == set(public_crystals.MINERALS[:3])
    np.testing.assert_allclose(
        public_crystals.get_weight_percents(found, public_crystals.MINERALS), weighed, atol=1.5
    )


@pytest.mark.parametrize("name", public_crystals.MINERALS[:3])
def test_a_mineral_withheld_from_the_round_robin_is_unidentified(name):
    found = aml.identify(
        public_crystals.load_round_robin([6])[0],
        public_crystals.load_candidates("cod"),
        forbid=name,
    )
    assert "unidentified" in found.fields[0]
    assert set(found.weight_fractions) <= set(public_crystals.MINERALS)
