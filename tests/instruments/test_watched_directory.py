"""Tests of the watched directory, with a fake clock."""

import heapq
import itertools
import os
import random
from dataclasses import replace

import numpy as np
import pytest
from outages import OutageInstrument, add_amorphous_region

import aml
from aml.campaign.driver import Driver
from aml.instruments.protocol import Reading


class WatchHarness:
    """A directory, a stored run that watches it, and their fake clock."""

    def __init__(self, library, root, ids=None, **settings):
        self.library, self.directory, self.store = library, root / "scans", root / "run"
        self.sites = replace(library.sites, ids=ids)
        self.directory.mkdir()
        self.now, self.warnings, self._scheduled, self._counter = 1e9, [], [], itertools.count()
        self.campaign = aml.Campaign(self.sites, store=self.store, **settings)
        self.restart()

    def restart(self, **options):
        self.campaign.close()
        self.campaign = aml.Campaign.open(self.store)
        self.watcher = aml.WatchedFolder(
            self.directory, self.sites, warn=self.warnings.append, clock=self, **options
        )
        self.watcher.attach_run(self.campaign)

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += max(seconds, 0.5)
        while self._scheduled and self._scheduled[0][0] <= self.now:
            heapq.heappop(self._scheduled)[2]()

    def schedule_action(self, seconds, action):
        heapq.heappush(self._scheduled, (self.now + seconds, next(self._counter), action))

    def format_scan(self, site):
        rows = zip(self.library.axis, self.library.patterns[site], strict=True)
        return "".join(f"{x} {y}\n" for x, y in rows)

    def save_scan(self, name, site, fraction=1.0):
        text = self.format_scan(site)
        self.write_file(name, text[: round(fraction * len(text))])

    def write_file(self, name, text):
        (self.directory / name).write_text(text)
        mtime_ns = int(self.now * 1e9) + next(self._counter)
        os.utime(self.directory / name, ns=(mtime_ns, mtime_ns))

    def poll_for(self, seconds=20):
        end = self.now + seconds
        while self.now < end:
            for reading in self.watcher.measure_sites([], end):
                Driver(self.campaign).store_event(reading)
            self.sleep(0.5)

    def get_mapped_rows(self):
        """Return each site's mapped row of the library, or None for any other pattern."""
        rows = {row.tobytes(): site for site, row in enumerate(self.library.patterns)}
        good = self.campaign.record.journal.good_scans
        return {site: rows.get(scan.pattern.intensity.tobytes()) for site, scan in good.items()}

    def list_stored_scans(self):
        return [event for event in self.campaign.record.events if event.kind == "tell"]


@pytest.fixture
def harness(library, tmp_path):
    harness = WatchHarness(library, tmp_path)
    for site in (17, 18, 19):
        harness.save_scan(f"{site}.xy", site)
    harness.poll_for()
    yield harness
    harness.campaign.close()


INITIAL_ROWS = {17: 17, 18: 18, 19: 19}


@pytest.mark.slow
@pytest.mark.parametrize(("pause_seconds", "fraction"), [(1.5, 0.1), (1.5, 0.98), (10, 0.3)])
def test_incrementally_written_scans_give_the_same_map(library, tmp_path, pause_seconds, fraction):
    harness, started_sites = WatchHarness(library, tmp_path, kernel="cosine"), set()

    def start_scans(pending_sites):
        for site in set(pending_sites) - started_sites:
            started_sites.add(site)
            harness.save_scan(f"{site}.xy", site, fraction)
            harness.schedule_action(
                pause_seconds, lambda site=site: harness.save_scan(f"{site}.xy", site)
            )

    harness.restart(on_request=start_scans)
    assert aml.run_campaign(harness.campaign, harness.watcher) == aml.Stop.CONVERGED
    assert harness.get_mapped_rows() == {site: site for site in started_sites}
    assert len(harness.campaign.regions()) == 3
    np.testing.assert_array_equal(harness.campaign.record.axis, library.axis)


@pytest.mark.slow
def test_run_does_not_end_while_all_files_are_partial(library, tmp_path):
    small = replace(
        library,
        sites=aml.Sites(library.compositions[:8]),
        patterns=library.patterns[:8],
        labels=None,
        properties={},
    )
    harness = WatchHarness(small, tmp_path, kernel="cosine")
    for site in range(8):
        harness.save_scan(f"{site}.xy", site, 0.5)
        harness.schedule_action(12, lambda site=site: harness.save_scan(f"{site}.xy", site))
    assert aml.run_campaign(harness.campaign, harness.watcher) == aml.Stop.EXHAUSTED
    assert harness.get_mapped_rows() == {site: site for site in range(8)}


@pytest.mark.parametrize("restarts", [False, True])
def test_overwrites_renames_and_deletions_are_tracked(harness, restarts):
    def assert_mapped(expected):
        if restarts:
            harness.restart()
        harness.poll_for()
        assert harness.get_mapped_rows() == expected

    harness.save_scan("17.xy", 50)
    assert_mapped(INITIAL_ROWS | {17: 50})
    harness.save_scan("17.xy", 17)
    assert_mapped(INITIAL_ROWS)
    (harness.directory / "17.xy").rename(harness.directory / "70.xy")
    assert_mapped({18: 18, 19: 19, 70: 17})
    (harness.directory / "18.xy").unlink()
    assert_mapped({19: 19, 70: 17})
    assert [scan.site for scan in harness.list_stored_scans()] == [17, 18, 19, 17, 70]


def test_a_restored_scan_does_not_displace_its_repeat(harness):
    for name, site in (("17_retry.xy", 40), ("17.xy", 50), ("17.xy", 17)):
        harness.save_scan(name, site)
        harness.poll_for()
    assert harness.get_mapped_rows() == INITIAL_ROWS | {17: 40}


@pytest.mark.parametrize("failure", ["emptied", "emptied slowly", "unreachable"])
def test_emptied_or_unreachable_directory_withdraws_no_scan(harness, failure):
    if failure == "unreachable":
        harness.directory.rename(harness.directory.with_name("away"))
    for file in harness.directory.glob("*"):
        file.unlink()
        harness.poll_for(2 * (failure == "emptied slowly"))
    harness.poll_for()
    harness.directory.mkdir(exist_ok=True)
    harness.save_scan("20.xy", 20)
    for _ in range(2):
        harness.poll_for()
        assert harness.get_mapped_rows() == INITIAL_ROWS | {20: 20}
        harness.restart()


def test_unrelated_files_are_held_until_admitted_or_renamed(harness):
    unrelated_names = ["LaB6_standard.xy", "Si_100.xy", "dark_001.xy", "17_bkg.xy"]
    for site, name in enumerate(unrelated_names, 60):
        harness.save_scan(name, site)
    harness.poll_for()
    assert (harness.get_mapped_rows(), list(harness.watcher.held)) == (
        INITIAL_ROWS,
        unrelated_names,
    )
    assert all(name in " ".join(harness.warnings) for name in unrelated_names)
    (harness.directory / "dark_001.xy").rename(harness.directory / "1.xy")
    harness.restart(admit=["Si_100.xy"])
    harness.poll_for()
    assert harness.get_mapped_rows() == INITIAL_ROWS | {1: 62, 100: 61}


def test_unrelated_file_stored_first_is_withdrawn(library, tmp_path):
    harness = WatchHarness(library, tmp_path, tuple(f"A{site}" for site in range(120)))
    for name, site in (("A27_kapton.xy", 5), ("A1.xy", 1), ("A2.xy", 2)):
        harness.save_scan(name, site)
        harness.poll_for()
    assert (harness.get_mapped_rows(), list(harness.watcher.held)) == (
        {1: 1, 2: 2},
        ["A27_kapton.xy"],
    )


def test_overwritten_bad_scan_counts_as_an_attempt(harness, library):
    for level in (0, 1):
        harness.write_file("30.xy", "".join(f"{x} {level}\n" for x in library.axis))
        harness.poll_for()
    assert harness.campaign.record.journal.attempt_counts[30] == 2


def apply_random_file_operations(harness, seed, after_each=lambda: None):
    """Apply random file operations, complete every file, and return each site's library row."""
    rng, files, previous_rows = random.Random(seed), {}, {}
    for site in range(0, 120, 15):  # the last stays, so the directory is never empty
        harness.save_scan(f"wafer_{site}.xy", site, rng.choice([1, 1, 0.4]))
        files[site] = site
    for _ in range(25):
        site, unused_site = (
            rng.choice([*files.keys() - {105}] or [1]),
            rng.choice(sorted(set(range(100)) - set(files))),
        )
        name = f"wafer_{site}.xy"
        match rng.choice(
            ["new", "piece", "overwrite", "restore", "rename", "delete", "stray", "kill"]
        ):
            case "new":
                files[unused_site] = unused_site
                harness.save_scan(
                    f"wafer_{unused_site}.xy", unused_site, rng.choice([1, rng.random()])
                )
            case "piece" if site in files:
                harness.save_scan(name, files[site], rng.random())
            case "overwrite" if site in files:
                previous_rows[site], files[site] = files[site], unused_site
                harness.save_scan(name, unused_site)
            case "restore" if previous_rows:
                site, files[site] = previous_rows.popitem()
                harness.save_scan(f"wafer_{site}.xy", files[site])
            case "rename" if site in files:
                (harness.directory / name).rename(harness.directory / f"wafer_{unused_site}.xy")
                files[unused_site] = files.pop(site)
            case "delete" if site in files:
                (harness.directory / name).unlink()
                del files[site]
            case "stray":
                unrelated_names = [
                    "LaB6_standard.xy",
                    "Si_100.xy",
                    "dark_001.xy",
                    f"wafer_{site}_bkg.xy",
                ]
                harness.save_scan(rng.choice(unrelated_names), 119)
            case "kill":
                harness.restart()
        harness.poll_for(rng.choice([0, 0.5, 2, 6]))
        after_each()
    for site, row in files.items():
        if (harness.directory / f"wafer_{site}.xy").read_text() != harness.format_scan(row):
            harness.save_scan(f"wafer_{site}.xy", row)
    harness.poll_for(2 * (harness.now - 1e9) + 10)  # exceeds any observed write pause
    return files


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_random_file_operations_leave_the_complete_files_in_use(library, tmp_path, seed):
    harness = WatchHarness(library, tmp_path)
    files = apply_random_file_operations(harness, seed)
    assert harness.get_mapped_rows() == files
    assert len(harness.campaign.record.journal.scans) == len(files)
    np.testing.assert_array_equal(harness.campaign.record.axis, library.axis)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 104))
def test_random_file_operations_give_the_map_of_the_complete_files(library, tmp_path, seed):
    harness, clean = WatchHarness(library, tmp_path), aml.Campaign(library.sites)
    files = apply_random_file_operations(harness, seed, lambda: harness.campaign.result().regions)
    for site, row in sorted(files.items()):
        clean.tell(site, library.pattern(row))
    actual, expected = harness.campaign.phase_map(), clean.phase_map()
    np.testing.assert_array_equal(actual.measured, expected.measured)
    assert (
        len(set(zip(actual.labels, expected.labels, strict=True)))
        == len(actual.regions)
        == len(expected.regions)
    )
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-6)


def test_a_scan_at_another_wavelength_is_converted_and_stays_in_use(library, tmp_path):
    harness, angles = WatchHarness(library, tmp_path), library.axis
    # Bragg's law gives the angles at which cobalt's beam finds the same spacings.
    cobalt = 2 * np.degrees(np.arcsin(np.sin(np.radians(angles / 2)) * 1.78897 / 1.5406))
    for site, axis, wavelength in ((1, angles, 1.5406), (2, cobalt, 1.78897)):
        rows = "".join(f"{x} {y}\n" for x, y in zip(axis, library.patterns[site], strict=True))
        harness.write_file(f"{site}.xy", f"# Wavelength: {wavelength}\n# 2theta\n{rows}")
    harness.poll_for()
    harness.restart()
    harness.poll_for()
    assert (harness.get_mapped_rows(), len(harness.list_stored_scans()), harness.warnings) == (
        {1: 1, 2: 2},
        2,
        [],
    )
    np.testing.assert_allclose(harness.list_stored_scans()[1].pattern.axis, angles)
    harness.campaign.close()


def test_watcher_writes_nothing_to_the_store(harness):
    harness.write_file("moke.csv", "id,kerr\n17,5\n")
    harness.save_scan("dark_001.xy", 1)
    (harness.directory / "18.xy").unlink()
    events = list(harness.watcher.measure_sites([30], harness.now + 10))
    assert {"PropertyUpdate", "StateUpdate", "Withdrawal"} <= {type(e).__name__ for e in events}
    assert (harness.get_mapped_rows(), get_property_values(harness)) == (INITIAL_ROWS, {})
    assert harness.campaign.record.facts.watched_directory is None


def get_property_values(harness, name="kerr"):
    column = harness.campaign.record.properties.get(name, [])
    return {site: value for site, value in enumerate(column) if not np.isnan(value)}


def test_property_table_appends_edits_and_deletion_are_tracked(harness):
    for text, expected in [
        ("", {}),
        ("id;kerr\n", {}),
        ("id;kerr\n17;0,5\n", {17: 0.5}),
        ("id;kerr\n17;0,5\n40;80\n", {17: 0.5, 40: 80}),
        ("", {17: 0.5, 40: 80}),
        ("id;kerr\n40;0,8", {40: 0.8}),
    ]:
        harness.write_file("properties.csv", text)
        harness.poll_for()
        assert (get_property_values(harness), harness.get_mapped_rows(), harness.watcher.held) == (
            expected,
            INITIAL_ROWS,
            {},
        )
    events = len(harness.campaign.record.events)
    harness.restart()
    harness.poll_for()
    assert len(harness.campaign.record.events) == events
    (harness.directory / "properties.csv").unlink()
    harness.restart()
    harness.poll_for()
    assert get_property_values(harness) == {}
    assert "no longer gives kerr at 40" in harness.warnings[-1]


def test_truncated_number_is_not_stored_and_rewrite_removes_no_value(harness):
    for text in ("id,kerr\n17,5\n", "id,kerr\n17,5\n18,1", "id,kerr\n17,5\n18,125\n"):
        harness.write_file("moke.csv", text)
        harness.poll_for(10)
    harness.write_file("moke.csv", "id,kerr\n17,5\n")
    harness.schedule_action(2, lambda: harness.write_file("moke.csv", "id,kerr\n17,5\n18,125\n"))
    harness.poll_for()
    stored_rows = [
        e.detail["rows"] for e in harness.campaign.record.events if e.kind == "properties"
    ]
    assert stored_rows == [[(17, {"kerr": 5})], [(18, {"kerr": 125})]]


def test_site_stays_pending_when_only_properties_arrive(harness):
    harness.schedule_action(5, lambda: harness.write_file("30.csv", "kerr,hc\n0.5,12\n"))
    harness.schedule_action(9, lambda: harness.write_file("17_moke.txt", "kerr = 0.7"))
    harness.schedule_action(60, lambda: harness.save_scan("30.xy", 30))
    readings = []
    for event in harness.watcher.measure_sites([30], harness.now + 100):
        Driver(harness.campaign).store_event(event)
        readings += [event] if isinstance(event, Reading) else []
    [reading] = readings
    assert (reading.source.split(":")[0], get_property_values(harness)) == (
        "30.xy",
        {17: 0.7, 30: 0.5},
    )
    assert not harness.warnings


def test_emptied_directory_retains_properties(harness):
    harness.write_file("moke.csv", "id,kerr\n17,5\n")
    harness.poll_for()
    for file in harness.directory.iterdir():
        file.unlink()
    harness.poll_for()
    harness.save_scan("20.xy", 20)
    harness.restart()
    harness.poll_for()
    assert get_property_values(harness) == {17: 5}


def test_workbook_is_read_and_table_with_unknown_ids_warns(harness):
    import pandas as pd

    pd.DataFrame({"id": [17, 18], "kerr": [1, 2.5]}).to_excel(harness.directory / "moke.xlsx")
    harness.write_file("properties.csv", "id,kerr\nB1,5\n")
    harness.poll_for()
    assert get_property_values(harness) == {17: 1, 18: 2.5}
    assert "Cannot take properties from properties.csv" in harness.warnings[0]


@pytest.mark.slow
def test_a_run_does_not_end_before_the_last_value_is_read(harness):
    harness.write_file("moke.csv", "id,kerr\n17,5")
    assert aml.run_campaign(harness.campaign, harness.watcher, budget=3) == aml.Stop.BUDGET
    assert get_property_values(harness) == {17: 5}


def test_directory_with_only_properties_counts_as_empty(tmp_path):
    from aml.datasets.source import Source
    from aml.workflows.run_campaign import check_watched_directory

    (tmp_path / "sites.csv").write_text("id,x,y\nA1,0,0\nA2,5,0\n")
    (tmp_path / "moke.csv").write_text("id,kerr\nA1,0.5\n")
    source = Source.from_options(compositions=str(tmp_path / "sites.csv"), watch=str(tmp_path))
    check_watched_directory(source, None, must_be_empty=True)
    (tmp_path / "A1.csv").write_text("20,1\n21,5\n22,1\n")
    with pytest.raises(ValueError, match=r"already has scans \(A1.csv\)"):
        check_watched_directory(source, None, must_be_empty=True)


def test_undone_scan_warns_on_resume_and_can_be_admitted(harness):
    harness.campaign.undo()
    harness.restart(admit=["*"])
    harness.poll_for()
    assert harness.get_mapped_rows() == {17: 17, 18: 18}
    assert ["19.xy" in text and "undone" in text for text in harness.warnings] == [True]
    harness.restart(admit=["19.xy"])
    harness.poll_for()
    harness.restart()
    harness.poll_for()
    assert (harness.get_mapped_rows(), len(harness.warnings), len(harness.list_stored_scans())) == (
        INITIAL_ROWS,
        1,
        4,
    )


def test_undone_values_are_ignored_until_changed_or_admitted(harness):
    def read_kerr_after(text=None, **options):
        if text:
            harness.write_file("kerr.csv", f"id,kerr\n{text}")
        harness.restart(**options)
        harness.poll_for()
        return harness.campaign.record.properties["kerr"][17:19].tolist()

    assert read_kerr_after("17,1\n18,2\n") == [1, 2]
    assert read_kerr_after("17,80\n18,2\n") == [80, 2]
    harness.campaign.undo()
    assert read_kerr_after("17,80\n18,3\n") == [1, 3]
    assert "kerr at 17 from kerr.csv, because it was undone" in harness.warnings[-1]
    assert read_kerr_after(admit=["kerr.csv"]) == [80, 3]
    assert read_kerr_after("17,1\n18,3\n") == [1, 3]
    assert read_kerr_after("17,80\n18,3\n") == [80, 3]


@pytest.mark.parametrize("delay", [0, 0.5])
@pytest.mark.parametrize(
    "names",
    [
        ["81_retry.xy", "81.xy"],
        ["81 (2).xy", "81.xy", "81 (1).xy"],
        ["81_RETRY10.xy", "81_retry2.xy", "81_retry.xy"],
    ],
)
def test_last_repeat_is_mapped_although_its_mtime_is_the_oldest(harness, names, delay):
    for row, name in enumerate(names, 50):
        harness.save_scan(name, row)
        harness.poll_for(delay / (len(names) - 1))
    harness.poll_for()
    assert harness.get_mapped_rows() == INITIAL_ROWS | {81: 50}


@pytest.mark.parametrize("restarts", [False, True])
def test_late_original_is_stored_and_mapped_only_without_its_repeat(harness, restarts):
    def assert_mapped(row):
        if restarts:
            harness.restart()
        harness.poll_for()
        assert harness.get_mapped_rows() == INITIAL_ROWS | {81: row}

    for name, row in {"81_retry2.xy": 50, "81.xy": 51, "81_retry.xy": 52}.items():
        harness.save_scan(name, row)
        assert_mapped(50)
    assert [scan.site for scan in harness.list_stored_scans()].count(81) == 3
    assert "81.xy is no longer used: it arrived after its repeat" in harness.warnings[0]
    event_count = len(harness.campaign.record.events)
    harness.save_scan("81.xy", 51)  # only the mtime changes
    assert_mapped(50)
    assert len(harness.campaign.record.events) == event_count
    for name, row in {"81_retry2.xy": 52, "81_retry.xy": 51}.items():
        (harness.directory / name).unlink()
        assert_mapped(row)


@pytest.mark.parametrize("restarts", [False, True])
def test_original_completed_after_its_repeat_is_mapped_only_once_overwritten(harness, restarts):
    for name, row, fraction in [("81.xy", 51, 0.5), ("81_retry.xy", 50, 1), ("81.xy", 51, 1)]:
        harness.save_scan(name, row, fraction)
        if restarts:
            harness.restart()
        harness.poll_for()
    assert harness.get_mapped_rows() == INITIAL_ROWS | {81: 50}
    harness.save_scan("81.xy", 53)
    harness.poll_for(200)  # the timeout has grown with the observed write pause
    assert harness.get_mapped_rows() == INITIAL_ROWS | {81: 53}


def test_requested_repeat_is_mapped_under_the_original_name(harness, library):
    harness.write_file("81_retry.xy", "".join(f"{x} 0\n" for x in library.axis))
    harness.poll_for()
    assert harness.campaign.record.journal.sites_to_repeat == [81]
    harness.save_scan("81.xy", 51)
    harness.poll_for()
    assert harness.get_mapped_rows() == INITIAL_ROWS | {81: 51}


def test_beam_check_under_the_original_name_is_not_withdrawn(harness):
    harness.save_scan("81_retry.xy", 50)
    harness.poll_for()
    harness.campaign.record.append("ask", sites=[81], is_check=True)
    harness.save_scan("81.xy", 51)
    harness.poll_for()
    journal = harness.campaign.record.journal
    assert harness.list_stored_scans()[-1].check == "beam_on"
    assert (journal.check_site, journal.withdrawn) == (None, {})


def test_signed_ids_are_distinct_sites(library, tmp_path):
    harness = WatchHarness(library, tmp_path, tuple(f"{x}_0" for x in range(-60, 60)))
    for name, row in {"5_0.xy": 1, "-5_0.xy": 2, "-7_0_retry.xy": 3, "-7_0.xy": 4}.items():
        harness.save_scan(name, row)
    harness.poll_for()
    assert harness.get_mapped_rows() == {65: 1, 55: 2, 53: 3}


@pytest.mark.slow
@pytest.mark.parametrize("name_format", ["{site}.xy", "{site}_retry{count}.xy"])
@pytest.mark.parametrize("is_amorphous", [False, True])
def test_lost_beam_pauses_and_reference_keeps_its_scan(
    library, tmp_path, name_format, is_amorphous
):
    library = add_amorphous_region(library) if is_amorphous else library
    harness = WatchHarness(library, tmp_path, kernel="cosine")
    instrument = OutageInstrument(library, range(10, 14))

    def measure_first_site(pending_sites):
        for site in pending_sites[:1]:
            rows = zip(library.axis, instrument.measure(site), strict=True)
            name = name_format.format(site=site, count=len(instrument.sites))
            harness.write_file(name, "".join(f"{x} {y}\n" for x, y in rows))

    def run_until_stop():
        harness.restart(on_request=measure_first_site)
        return aml.run_campaign(harness.campaign, harness.watcher, budget=13)

    assert run_until_stop() == aml.Stop.PAUSED
    mapped_before = harness.get_mapped_rows()
    harness.restart()
    harness.poll_for()
    assert harness.get_mapped_rows() == mapped_before == {site: site for site in mapped_before}
    assert instrument.sites[-1] in mapped_before
    assert run_until_stop() == aml.Stop.BUDGET
    assert harness.get_mapped_rows() == {site: site for site in instrument.sites}
