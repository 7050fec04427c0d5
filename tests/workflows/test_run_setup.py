from dataclasses import replace

import numpy as np
import pytest

from aml.datasets.source import Source
from aml.store.plan import Plan
from aml.workflows.run_setup import check_same_data, start_run


@pytest.fixture
def record(library, tmp_path):
    with start_run(tmp_path, Source(library="simulated"), library, {}, Plan()) as campaign:
        campaign.tell(3, library.patterns[3])
        yield campaign.record


def test_resume_accepts_values_that_differ_in_their_last_bits(record, library):
    sites = replace(library.sites, compositions=library.compositions * (1 + 2e-16))
    check_same_data(record, replace(library, sites=sites))
    check_same_data(record, replace(library, patterns=library.patterns * (1 + 2e-16)))


@pytest.mark.parametrize("site", [3, 4], ids=["measured", "unmeasured"])
def test_resume_refuses_a_changed_scan(record, library, site):
    patterns = library.patterns * np.where(np.arange(len(library.sites)) == site, 1.001, 1)[:, None]
    with pytest.raises(ValueError, match="other data"):
        check_same_data(record, replace(library, patterns=patterns))
