import re

import numpy as np
import pytest

import aml
from aml.campaign.driver import Driver
from aml.core.errors import TooLargeError
from aml.datasets.source import Source
from aml.instruments.protocol import Reading
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run

SITES = aml.Sites(np.random.default_rng(0).dirichlet(np.ones(3), 6_000))
LONG_AXIS = np.linspace(10, 90, 100_000)


def test_run_over_memory_limit_is_rejected_with_maximum_budget():
    campaign = aml.Campaign(SITES, LONG_AXIS)
    with pytest.raises(
        TooLargeError, match=r"5,000 of these 6,000 sites .* limit is 8 GB"
    ) as raised:
        Driver(campaign)
    max_budget = int(re.search(r"budget of ([\d,]+)", str(raised.value))[1].replace(",", ""))
    assert 2 * 2**30 < max_budget * LONG_AXIS.nbytes < 4 * 2**30  # scans and axes dominate
    assert len(Driver(campaign, max_budget).request_sites()) == 1
    with pytest.raises(TooLargeError):
        Driver(campaign, max_budget + 1)


def test_memory_is_rechecked_once_first_scan_sets_axis():
    driver = Driver(campaign := aml.Campaign(SITES))
    [site] = driver.request_sites()
    driver.store_event(
        Reading(site, aml.Pattern(LONG_AXIS, 10 + 500 * np.exp(-((LONG_AXIS - 44) ** 2))))
    )
    with pytest.raises(TooLargeError, match="Set a budget"):
        driver.request_sites()
    assert site in campaign.record.journal.attempt_counts


def test_rejected_run_creates_no_store(tmp_path):
    settings = {"method": "published", "phases": 5}
    with pytest.raises(TooLargeError, match="Set a budget"):
        start_run(tmp_path, Source(), SITES, settings, Plan())
    start_run(tmp_path, Source(), SITES, settings, Plan(budget=100)).close()


def test_state_memory_is_checked_before_first_scan():
    campaign = aml.Campaign(SITES, feature_map="zz", qubits=24, reps=12)
    with pytest.raises(TooLargeError, match="40 states"):
        Driver(campaign, 40)
