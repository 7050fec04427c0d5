import numpy as np
import pytest

import aml
from aml.core.errors import InputError
from aml.mapping.extrapolation import extrapolate_regions
from aml.mapping.prior import build_prior_state
from aml.mapping.space import Space
from aml.readers.tables.prior import Prior
from aml.reports.maps import build_map_table


def build_grid(steps):
    return np.array([(a, b, steps - a - b) for a in range(steps + 1) for b in range(steps + 1 - a)])


ELEMENTS = ("Fe", "Ga", "Pd")
SITES = aml.Sites(build_grid(20) / 20, ELEMENTS)
FE, GA, PD = SITES.compositions.T
SPACE = Space(SITES, np.arange(len(SITES)))
TRUTH = (FE + 0.12 * np.sin(12 * GA) > 0.37).astype(int)
MEASURED = np.random.default_rng(100).permutation(len(SITES))[:20]


def build_state(prior, sites=SITES):
    fact = build_prior_state(prior, sites)
    return np.array(fact["regions"]), np.array(fact["weights"])


def test_labels_are_numbers_or_words_and_may_be_missing():
    labels = [None, "BCC", "bcc", float("nan"), 2, 2.0, "", "Unknown"]
    regions, weights = build_state(labels, aml.Sites(np.arange(8.0)[:, None]))
    assert regions.tolist() == [-1, 0, 0, -1, 1, 1, -1, -1]
    assert weights.tolist() == [0, 1, 1, 0, 1, 1, 0, 0]


def test_another_grid_in_per_cent_and_another_order_covers_the_library():
    shares = build_grid(10) * 10
    regions, weights = build_state(Prior(shares[:, 2] > 45, shares, ("Pd", "gallium", "Fe")))
    clear = abs(FE - 0.45) > 0.01
    assert (regions[clear] == (FE > 0.45)[clear]).all() and weights.min() > 0.9


def test_a_prior_with_more_elements_is_read_where_they_are_absent():
    shares = np.array([(*row, ni) for ni in range(5) for row in build_grid(10 - ni)]) / 10
    labels = np.where(shares[:, 3] > 0, 2, shares[:, 0] > 0.45)
    regions, _ = build_state(Prior(labels, shares, (*ELEMENTS, "Ni")))
    assert set(regions[FE < 0.41]) == {0} and set(regions[FE > 0.49]) == {1}


def test_a_binary_edge_says_nothing_of_the_interior():
    iron = np.linspace(0, 1, 21)
    _, weights = build_state(Prior(iron > 0.5, np.c_[iron, 1 - iron], ("Fe", "Ga")))
    assert (weights[PD == 0] == 1).all() and not weights[PD > 0.16].any()


def test_other_axes_are_matched_by_name_each_in_its_own_unit():
    points = np.array([(x, t) for x in np.linspace(0, 0.1, 6) for t in range(300, 900, 100)])
    sites = aml.Sites(points, ("Nb", "anneal"))
    prior = Prior(points[:, 0] > 0.05, points[:, ::-1] + [20, 0.001], ("Anneal", "Nb"))
    assert (build_state(prior, sites)[0] == (points[:, 0] > 0.05)).all()


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ([0, 1], "2 labels, but there are 231"),
        (np.zeros((231, 2)), "list of labels"),
        (np.arange(231), "231 different labels"),
        (Prior(TRUTH, confidence=2 * FE), "from 0 to 1"),
        (Prior(TRUTH, SITES.compositions[:, :2]), "shape"),
        (Prior(TRUTH, np.c_[SITES.compositions, FE * 0 + 1.5], (*ELEMENTS, "O")), "nowhere near"),
    ],
)
def test_a_prior_that_cannot_be_used_is_refused(prior, cause):
    with pytest.raises(InputError, match=cause):
        build_prior_state(prior, SITES)


def extrapolate_with_prior(labels):
    views = SPACE.build_prior_views(None if labels is None else build_prior_state(labels, SITES))
    return extrapolate_regions(2.0 * (TRUTH[MEASURED, None] != [0, 1]), MEASURED, SPACE, views)


def count_errors(found):
    return (found.probabilities.argmax(axis=1) != TRUTH).sum()


@pytest.mark.slow
def test_a_right_prior_draws_the_boundary_and_a_wrong_one_is_ignored(rng):
    plain = extrapolate_with_prior(None)
    assert count_errors(extrapolate_with_prior(TRUTH)) < count_errors(plain) / 4
    for wrong in (rng.permutation(TRUTH), GA > 0.3):
        assert count_errors(extrapolate_with_prior(wrong)) <= count_errors(plain) + 2


@pytest.mark.slow
def test_prior_that_fits_every_scan_does_not_lower_uncertainty():
    plain = extrapolate_with_prior(None)
    nearest = np.linalg.norm(SPACE.points[:, None] - SPACE.points[MEASURED], axis=2).argmin(axis=1)
    fitted = extrapolate_with_prior(TRUTH[MEASURED][nearest])
    assert fitted.reassignment.sum() >= plain.reassignment.sum()
    assert fitted.unresolved >= plain.unresolved


@pytest.mark.slow
def test_an_earlier_map_guides_a_run_and_is_kept_for_resuming(library, tmp_path):
    earlier = aml.map_library(library)
    build_map_table(earlier).to_csv(tmp_path / "phase_map.csv", index=False)
    fact = build_prior_state(tmp_path / "phase_map.csv", library.sites)
    assert np.allclose(fact["weights"], earlier.phase_map.confidence, atol=1e-3)

    def wrong(campaign):
        regions = campaign.phase_map().labels
        return (np.equal.outer(regions, regions) != np.equal.outer(*[library.labels] * 2)).sum()

    def told(campaign):
        for site in range(0, 120, 8):
            campaign.tell(site, library.patterns[site])
        return campaign

    with aml.Campaign(library.sites, library.axis, store=tmp_path / "run") as campaign:
        campaign.record.facts.prior = fact
    with aml.Campaign.open(tmp_path / "run") as resumed:
        assert wrong(told(resumed)) < wrong(told(aml.Campaign(library.sites, library.axis))) / 2
