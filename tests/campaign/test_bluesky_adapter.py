from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from bluesky import RunEngine
from bluesky import plan_stubs as bps
from bluesky.utils import RunEngineInterrupted
from bluesky_adaptive import protocols
from bluesky_adaptive.plans import acquire_baseline, default_acquire, optimize, sample_suggestions
from helpers import read_stored_scans
from ophyd.sim import SynAxis, SynSignal
from outages import OutageInstrument

import aml
from aml.core.errors import InputError

pytestmark = pytest.mark.slow


class Beamline:
    """Simulated motors and a detector over a library, under a real run engine."""

    def __init__(self, library, store, **options):
        self.library, self.positions = library, library.compositions[:, :2] * 70
        sites = aml.Sites(library.compositions, coordinates=self.positions)
        self.campaign = aml.Campaign(sites, library.axis, store=store, kernel="cosine")
        self.optimizer = aml.BlueskyOptimizer(self.campaign, **options)
        self.motors = [SynAxis(name="x"), SynAxis(name="y")]
        self.has_beam, self.will_pause, self.failing_site = True, False, None
        self.batches, self.patterns = [], []
        self.engine = RunEngine(context_managers=[])
        self.engine.subscribe(self.collect_document)
        detector = SynSignal(self.read_detector, name="detector")
        self.problem = protocols.OptimizationProblem(
            self.optimizer, self.motors, [detector], self.evaluate, self.acquire
        )

    def read_detector(self):
        distances = np.linalg.norm(
            self.positions - [motor.position for motor in self.motors], axis=1
        )
        return self.library.patterns[distances.argmin()] * self.has_beam

    def collect_document(self, name, document):
        if name == "start" and "blop_acquisition_order" in document:
            self.batches.append(document["blop_acquisition_order"])
            self.patterns = []
        if name == "event" and "detector" in document["data"]:
            self.patterns.append(document["data"]["detector"])

    def acquire(self, *arguments):
        uid = yield from default_acquire(*arguments)
        if self.will_pause:
            self.will_pause = False
            yield from bps.pause()
        if self.failing_site in self.batches[-1]:
            raise OSError("the stage is jammed")
        return uid

    def evaluate(self, uid, suggestions):
        pairs = zip(self.batches[-1], self.patterns, strict=True)
        return [{"_id": site, "pattern": pattern} for site, pattern in pairs]

    def run_plan(self, n_points=4):
        self.engine(optimize(self.problem, iterations=None, n_points=n_points))

    def build_outcome(self, site, offset=0.0):
        x, y = self.positions[site] + offset
        return {"x": x, "y": y, "pattern": self.library.patterns[site]}


@pytest.fixture
def beamline(library, tmp_path):
    beamline = Beamline(library, tmp_path, budget=8)
    with beamline.campaign:
        yield beamline


def test_campaign_converges_under_run_engine(library, tmp_path):
    beamline = Beamline(library, tmp_path)
    for protocol in (
        protocols.Optimizer,
        protocols.TrialFaultAware,
        protocols.SupportsStoppingCriteria,
        protocols.Checkpointable,
    ):
        assert isinstance(beamline.optimizer, protocol)
    with beamline.campaign as campaign:
        beamline.run_plan(n_points=8)
        assert campaign.converged
        assert len(beamline.optimizer.get_best_points()) == 3
    scans = read_stored_scans(tmp_path)
    assert len(scans) == len(campaign.measured)
    for scan in scans:
        np.testing.assert_array_equal(scan.pattern.intensity, library.patterns[scan.site])


@pytest.mark.parametrize(("n_points", "exposure_count"), [(1, 3), (4, 4)])
def test_lost_beam_pauses_plan_and_next_plan_resumes(beamline, caplog, n_points, exposure_count):
    beamline.has_beam = False
    beamline.run_plan(n_points)
    assert sum(map(len, beamline.batches)) == exposure_count
    assert "beam may be lost" in beamline.optimizer.should_stop()[1]
    assert "Run the plan again" in caplog.text
    last_batch = beamline.batches[-1]

    beamline.has_beam = True
    beamline.run_plan(n_points)
    assert beamline.optimizer.should_stop() == (True, "the budget is spent")
    assert set(last_batch) <= set(beamline.campaign.measured)


def test_flagged_scan_is_repeated_at_budget_limit(beamline, library):
    *good, bad = [point["_id"] for point in beamline.optimizer.suggest(8)]
    outcomes = [{"_id": site, "pattern": library.patterns[site]} for site in good]
    beamline.optimizer.ingest([*outcomes, {"_id": bad, "pattern": 0 * library.axis}])
    assert beamline.optimizer.should_stop() == (False, None)
    assert [point["_id"] for point in beamline.optimizer.suggest(4)] == [bad]


def test_sites_of_aborted_plan_are_suggested_again(beamline):
    beamline.will_pause = True
    with pytest.raises(RunEngineInterrupted):
        beamline.run_plan()
    beamline.engine.abort()
    beamline.run_plan()
    aborted, retried = beamline.batches[:2]
    assert set(aborted) == set(retried) <= set(beamline.campaign.measured)
    assert not beamline.campaign.record.journal.skipped


@pytest.mark.parametrize("n_points", [1, 4])
def test_only_persistently_failing_site_is_skipped(beamline, n_points):
    *others, beamline.failing_site = [
        point["_id"] for point in beamline.optimizer.suggest(n_points)
    ]
    for _ in range(4):
        with suppress(OSError):
            beamline.run_plan(n_points)
    assert beamline.campaign.record.journal.skipped == {beamline.failing_site}
    assert len(beamline.campaign.measured) == 8
    assert set(others) <= set(beamline.campaign.measured)


def test_failure_counts_persist_across_reopening(library, tmp_path):
    aml.Campaign(library.sites, library.axis, store=tmp_path, kernel="cosine").close()
    suggestions = []
    for _ in range(4):
        with aml.Campaign.open(tmp_path) as campaign:
            optimizer = aml.BlueskyOptimizer(campaign, motors="abc")
            suggestions += optimizer.suggest()
            optimizer.register_failures(suggestions[-1:])
    assert suggestions[0] == suggestions[1] == suggestions[2] != suggestions[3]


def test_baseline_is_stored_at_site_of_its_position(beamline, caplog):
    beamline.engine(acquire_baseline(beamline.problem, {"x": -500.0, "y": -500.0}))
    assert beamline.campaign.measured == []
    assert "baseline is at no site" in caplog.text

    for motor, position in zip(beamline.motors, beamline.positions[17], strict=True):
        motor.set(position).wait()
    beamline.engine(acquire_baseline(beamline.problem))
    assert beamline.campaign.measured == [17]


def test_outcome_without_id_is_matched_by_position(beamline):
    beamline.optimizer.ingest(
        [beamline.build_outcome(5, offset=0.001), beamline.build_outcome(9) | {"_id": None}]
    )
    assert beamline.campaign.measured == [5, 9]


@pytest.mark.parametrize(
    "invalid_outcome",
    [
        {"pattern": [1.0]},
        {"_id": "dark", "pattern": [1.0]},
        {"_id": 120, "pattern": [1.0]},
        {"_id": 2.5, "pattern": [1.0]},
        {"x": -500.0, "y": 0.0, "pattern": [1.0]},
        {"x": "left", "y": np.nan, "pattern": [1.0]},
        {"_id": 3},
    ],
)
def test_rejected_outcome_does_not_discard_rest_of_batch(beamline, invalid_outcome):
    with pytest.raises(InputError, match="Outcome 2 has"):
        beamline.optimizer.ingest(
            [beamline.build_outcome(5), invalid_outcome, beamline.build_outcome(9)]
        )
    assert beamline.campaign.measured == [5, 9]
    assert not beamline.campaign.record.journal.skipped


@pytest.mark.parametrize("pattern", [None, [1.0, 2.0], "saved to disk"])
def test_invalid_pattern_skips_only_its_site(beamline, pattern):
    beamline.optimizer.ingest([{"_id": 3, "pattern": pattern}, beamline.build_outcome(9)])
    assert beamline.campaign.measured == [9]
    assert beamline.campaign.record.journal.skipped == {3}


def test_properties_are_stored_with_or_without_pattern(beamline):
    evaluate, record = beamline.evaluate, beamline.campaign.record

    def evaluate_with_kerr(uid, suggestions):
        return [o | {"kerr": o["_id"] / 2, "file": "a.h5"} for o in evaluate(uid, suggestions)]

    problem = protocols.OptimizationProblem(
        beamline.optimizer, beamline.motors, beamline.problem.sensors, evaluate_with_kerr
    )
    beamline.engine(optimize(problem, iterations=1, n_points=3))
    sites = beamline.campaign.measured
    assert record.properties["kerr"][sites].tolist() == [site / 2 for site in sites]
    [pending] = beamline.optimizer.suggest()
    beamline.optimizer.ingest([{"x": pending["x"], "y": pending["y"], "hc": np.array([12.0])}])
    assert (list(record.properties), record.properties["hc"][pending["_id"]]) == (
        ["kerr", "hc"],
        12,
    )
    assert beamline.optimizer.suggest() == [pending]


def test_repeated_outcomes_without_pattern_raise(beamline):
    def run_plan():
        for _ in range(5):
            beamline.optimizer.ingest([s | {"kerr": 1} for s in beamline.optimizer.suggest()])

    with pytest.raises(InputError, match="has no 'pattern'"):
        run_plan()


def test_invalid_property_does_not_discard_scan(library, tmp_path):
    beamline = Beamline(library, tmp_path, property_keys=["kerr", "hc"])
    outcome = beamline.build_outcome(5) | {"kerr": "high", "hc": 3, "time": 1e9}
    with beamline.campaign as campaign:
        with pytest.raises(InputError, match="kerr must be one finite number"):
            beamline.optimizer.ingest([outcome])
        assert (campaign.measured, list(campaign.record.properties)) == ([5], ["hc"])


def test_best_point_is_best_measured_site(library):
    campaign = aml.Campaign(library.compositions, library.axis, minimise="loss")
    optimizer = aml.BlueskyOptimizer(campaign, "abc")
    assert optimizer.get_best_points() == []
    losses = {3: 2.0, 40: 0.5, 77: 1.0, 90: 4.0}
    optimizer.ingest(
        [{"_id": s, "pattern": library.patterns[s], "loss": losses[s]} for s in losses]
    )
    position = dict(zip("abc", library.compositions[40], strict=True))
    assert optimizer.get_best_points() == [(40, position, {"loss": 0.5})]


def test_manual_point_is_stored_at_its_position_whatever_its_id(beamline, library):
    assert isinstance(beamline.optimizer, protocols.CanRegisterSuggestions)
    points = [dict(zip("xy", beamline.positions[site], strict=True)) for site in (17, 40)]
    beamline.engine(sample_suggestions(beamline.problem, [points[0] | {"_id": 0}, points[1]]))
    beamline.optimizer.ingest([beamline.build_outcome(60) | {"_id": 0}])
    assert sorted(beamline.campaign.measured) == [17, 40, 60]
    for site, scan in beamline.campaign.record.journal.good_scans.items():
        np.testing.assert_array_equal(scan.pattern.intensity, library.patterns[site])


def test_manual_point_at_no_site_is_rejected_before_any_exposure(beamline):
    with pytest.raises(InputError, match="is at no site"):
        beamline.engine(sample_suggestions(beamline.problem, [{"_id": 0, "x": -500.0, "y": 0.0}]))
    assert not beamline.batches


@pytest.mark.parametrize(
    ("case", "container"),
    [
        ("no pattern", list),
        ("pattern object", list),
        ("late value", list),
        ("late value", tuple),
        ("null value", tuple),
    ],
)
def test_optimize_plan_accepts_every_documented_outcome(beamline, library, case, container):
    def evaluate(uid, suggestions):
        [outcome], index = beamline.evaluate(uid, suggestions), len(beamline.batches) - 1
        changes = {
            "no pattern": {} if index else {"pattern": None},
            "pattern object": {"pattern": aml.Pattern(library.axis, outcome["pattern"])},
            "late value": {"kerr": 0.5} if index == 1 else {},
            "null value": {"kerr": 0.5 if index == 1 else None},
        }
        return container([outcome | changes[case]])

    problem = replace(beamline.problem, evaluation_function=evaluate)
    beamline.engine(optimize(problem, iterations=3))
    sites = [site for [site] in beamline.batches]
    assert beamline.campaign.measured == sites[case == "no pattern" :]
    if case.endswith("value"):
        kerr = beamline.campaign.record.properties["kerr"]
        np.testing.assert_array_equal(kerr[sites], [np.nan, 0.5, np.nan])


def test_peakless_scans_pause_the_plan_and_are_repeated(library, tmp_path):
    beamline = Beamline(library, tmp_path, budget=12)
    instrument = OutageInstrument(library, range(8, 13))

    def evaluate(uid, suggestions):
        return [{"_id": s["_id"], "pattern": instrument.measure(s["_id"])} for s in suggestions]

    beamline.problem = replace(beamline.problem, evaluation_function=evaluate)
    with beamline.campaign as campaign:
        beamline.run_plan()
        assert "beam may be lost" in beamline.optimizer.should_stop()[1]
        assert campaign.result().flags == dict.fromkeys(instrument.sites[8:12], "dead")
        beamline.run_plan()
        assert campaign.measured == instrument.sites[:12]


def test_check_that_postpones_convergence_is_suggested_next(library, monkeypatch):
    monkeypatch.setattr(aml.Campaign, "converged", True)
    campaign = aml.Campaign(library.sites, library.axis, kernel="cosine")
    optimizer, instrument = aml.BlueskyOptimizer(campaign, "abc"), OutageInstrument(library, [6])
    optimizer.ingest([{"_id": s, "pattern": instrument.measure(s)} for s in range(0, 105, 15)])
    assert optimizer.should_stop() == (False, None)
    [suggestion] = optimizer.suggest(4)
    assert suggestion["_id"] in instrument.sites[:6]


def run_queue(optimizer, measure, iteration_count=30):
    """The calls of bluesky_adaptive.queueserver's runner, which never calls `should_stop`."""
    suggestions = optimizer.suggest(1)
    try:
        for _ in range(iteration_count):
            optimizer.ingest([{"_id": s["_id"], "pattern": measure(s["_id"])} for s in suggestions])
            suggestions = optimizer.suggest(1)
    except InputError:
        optimizer.register_failures(suggestions)
        raise


@pytest.mark.parametrize("good_count", [0, 2])
@pytest.mark.parametrize("pattern", [None, np.zeros(300)])
def test_pause_holds_under_the_queue_server(beamline, library, pattern, good_count):
    optimizer, campaign = beamline.optimizer, beamline.campaign
    optimizer.ingest([beamline.build_outcome(site) for site in range(good_count)])
    for _ in range(5):
        with pytest.raises(InputError, match="beam may be lost"):
            run_queue(optimizer, lambda site: pattern)
    assert len(campaign.result().flags) <= 3
    assert campaign.measured == list(range(good_count))
    run_queue(optimizer, lambda site: library.patterns[site], iteration_count=2)
    assert len(campaign.measured) > good_count
