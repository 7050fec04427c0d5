from itertools import pairwise
from math import dist

import pytest
from helpers import make_campaign
from stage import add_stage_coordinates

import aml
from aml.store.plan import Plan

STAGE_SETTINGS = {"exposure": 60, "stage_speed": 0.5}


@pytest.fixture(scope="module")
def wafer(library):
    return add_stage_coordinates(library)


def create_campaign_with_scans(wafer, sites, **options):
    campaign = make_campaign(wafer, **options)
    for site in sites:
        campaign.tell(site, wafer.patterns[site])
    return campaign


def test_plan_equals_campaign_ask(wafer):
    plan = aml.plan_sites(wafer.compositions, 12, seed=3)
    assert plan.order == make_campaign(wafer, seed=3).ask(12)
    assert plan.hours is None


def test_plan_fills_hours_including_travel(wafer):
    plan = aml.plan_sites(wafer, hours=1, exclude=range(30), **STAGE_SETTINGS)
    distance = sum(dist(*pair) for pair in pairwise(wafer.sites.coordinates[plan.order]))
    seconds = 60 * len(plan.order) + distance / 0.5
    assert 3600 - 150 < seconds <= 3600
    assert (plan.hours[-1], plan.distance) == pytest.approx((seconds / 3600, distance))
    assert len(set(plan.order)) == len(plan.order)
    assert min(plan.order) >= 30


def test_plan_length_is_minimum_of_budget_hours_and_site_count(wafer):
    assert len(aml.plan_sites(wafer, 50, hours=0.7, exposure=360).order) == 7
    assert len(aml.plan_sites(wafer, 5, hours=0.7, exposure=360).order) == 5
    assert sorted(aml.plan_sites(wafer, hours=1000, **STAGE_SETTINGS).order) == list(range(120))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs a budget"), ({"hours": 2}, "give the exposure"), ({"budget": 0}, "budget")],
)
def test_plan_requires_budget_or_hours(wafer, options, message):
    with pytest.raises(aml.AmlError, match=message):
        aml.plan_sites(wafer, **options)


def test_planning_does_not_modify_open_run(wafer, tmp_path):
    with create_campaign_with_scans(wafer, [5, 6], store=tmp_path, exclude=[0, 1]) as campaign:
        pending_sites = campaign.ask(2)
        before = (tmp_path / "run.sqlite").read_bytes()
        plan = aml.plan_sites(
            tmp_path, 200, acquisition="space-filling", exclude=[2], **STAGE_SETTINGS
        )
        assert (tmp_path / "run.sqlite").read_bytes() == before
    assert plan.order[:2] == pending_sites
    assert sorted(plan.order) == sorted({*range(120)} - {0, 1, 2, 5, 6})
    first_distance = dist(*wafer.sites.coordinates[[6, pending_sites[0]]])
    assert 3600 * plan.hours[0] == pytest.approx(60 + first_distance / 0.5)
    with pytest.raises(aml.AmlError, match="started with kernel"):
        aml.plan_sites(tmp_path, 5, kernel="rbf")


def test_flagged_site_is_retried_once(wafer):
    campaign = create_campaign_with_scans(wafer, [5])
    for site in (8, 9, 9):
        assert campaign.tell(site, 0 * wafer.patterns[site]) == "dead"
    plan = aml.plan_sites(campaign.record, 4, acquisition="space-filling")
    assert plan.order[0] == 8
    assert not {5, 8, 9} & set(plan.order[1:])
    assert plan.scanned + len(plan.order) == 6  # the budget that takes the whole list


def test_pending_sites_beyond_hours_are_omitted(wafer):
    campaign = create_campaign_with_scans(wafer, [], exposure=3600)
    pending_sites = campaign.ask(4)
    assert aml.plan_sites(campaign.record, hours=2.5).order == pending_sites[:2]


@pytest.mark.slow
def test_plan_equals_next_batch_of_run(wafer):
    campaign = make_campaign(wafer, 8, kernel="cosine", **STAGE_SETTINGS)
    assert aml.plan_sites(campaign.record, 9).order == campaign.ask(9)


@pytest.mark.slow
def test_paid_run_is_planned_without_api_key_or_job(wafer):
    sites = range(0, 120, 15)
    paid = create_campaign_with_scans(wafer, sites, backend="ionq:qpu.forte-1")
    free = create_campaign_with_scans(wafer, sites, bandwidth=paid.settings.bandwidth)
    assert aml.plan_sites(paid.record, 4).order == free.ask(4)
    assert not paid.record.store.database.execute("SELECT 1 FROM jobs")


@pytest.mark.slow
def test_paid_run_plan_uses_stored_kernel_entries(wafer):
    run = create_campaign_with_scans(wafer, range(0, 120, 15), backend="aria", shots=8)
    run.phase_map()
    run.record.facts.settings = run.record.facts.settings | {"backend": "ionq:qpu.forte-1"}
    assert aml.plan_sites(aml.Record(run.record.store), 6).order == run.ask(6)


def test_remaining_time_includes_exposure_and_mean_travel(wafer):
    coordinates = wafer.sites.coordinates
    travel_seconds = (
        (dist(coordinates[0], coordinates[1]) + dist(coordinates[1], coordinates[2])) / 2 / 0.5
    )
    plan = Plan(budget=13, early_stop=False)
    remaining = aml.time_left(
        create_campaign_with_scans(wafer, [0, 1, 2], plan=plan, **STAGE_SETTINGS).record
    )
    assert (remaining.sites, remaining.seconds) == (10, pytest.approx(10 * (60 + travel_seconds)))
    assert str(remaining).startswith("about")


def test_remaining_time_without_budget_is_upper_bound(wafer):
    record = create_campaign_with_scans(wafer, [0], exposure=60, exclude=[7]).record
    assert str(aml.time_left(record)) == "up to 1 h 58 min left"
    assert str(aml.time_left(record, 3)) == "up to 2 min left"
    assert aml.time_left(create_campaign_with_scans(wafer, [0]).record) is None
