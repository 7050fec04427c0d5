import json
import subprocess
import sys

import pytest
from helpers import ROOT

import aml
from aml.acquisition.property_search import INITIAL_SITE_COUNT
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT

pytestmark = pytest.mark.slow

# A live run whose warm-up is deferred to the sixth exposure, which lasts until the warm-up ends.
# Numba takes its compiler lock both to compile a function and to load one from its cache.
LIVE_RUN = """
import json, sys
from numba.core import event
from gp_trace_counter import record_traces
import aml
from aml import gp
from aml.campaign import driver
from aml.campaign.preloading import warm_up

library = aml.simulate_library(60, phases=3, points=300, seed=100)
requested_settings, measured_sites, traces, work_counts = [], [], [], {}
driver.warm_up = requested_settings.append
event.register("numba:compiler_lock", compilations := event.RecordingListener())

class Instrument:
    def measure(self, site):
        global traces
        measured_sites.append(site)
        if len(measured_sites) == 6:
            work_counts["before"] = ["tensorflow" in sys.modules, len(compilations.buffer)]
            traces = record_traces()
            warm_up(*requested_settings).join()
            gp.start_preload().join()
            work_counts["warm_up"] = [len(traces), len(compilations.buffer)]
        return library.patterns[site]

aml.run_campaign(aml.Campaign(library.sites, library.axis), Instrument(), budget=10)
work_counts["end"] = [len(traces), len(compilations.buffer)]
print(json.dumps([len(measured_sites), work_counts]))
"""


def test_first_sites_need_no_warm_up_and_later_steps_trace_and_compile_nothing():
    process = subprocess.run(
        [sys.executable, "-c", LIVE_RUN], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    site_count, work_counts = json.loads(process.stdout)
    assert site_count == 10
    assert work_counts["before"] == [False, 0]
    assert min(work_counts["warm_up"]) > 0
    assert work_counts["end"] == work_counts["warm_up"]


@pytest.mark.parametrize(
    ("objective", "initial_count"),
    [({}, INITIAL_SPREAD_COUNT), ({"maximise": "kerr"}, INITIAL_SITE_COUNT)],
)
def test_bluesky_suggests_initial_sites_before_computing_a_map(
    library, monkeypatch, objective, initial_count
):
    monkeypatch.setattr("aml.campaign.driver.warm_up", (warm_up_calls := []).append)
    live, eager = (aml.Campaign(library.sites, library.axis, **objective) for _ in range(2))
    optimizer = aml.BlueskyOptimizer(live, motors=library.elements)
    assert warm_up_calls == [live.settings]
    for count in range(1, initial_count + 2):
        [site] = [suggestion["_id"] for suggestion in optimizer.suggest()]
        assert eager.ask() == [site]
        kerr = library.compositions[site, 0]
        optimizer.ingest([{"_id": site, "pattern": library.patterns[site], "kerr": kerr}])
        optimizer.checkpoint()
        assert optimizer.should_stop() == (False, None)
        assert len(live.record.steps) == max(0, count + 1 - initial_count)
        eager.tell(site, library.patterns[site], {"kerr": kerr})
        eager.phase_map()


def test_live_run_that_stops_during_initial_sites_has_a_map(library):
    class Instrument:
        def measure(self, site):
            return library.patterns[site]

    campaign = aml.Campaign(library.sites, library.axis, kernel="cosine")
    assert aml.run_campaign(campaign, Instrument(), budget=3).name == "BUDGET"
    assert campaign.record.map_at().measured.sum() == 3
