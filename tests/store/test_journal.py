import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_campaign, read_stored_scans, start_command, wait_until
from hypothesis import given
from hypothesis import strategies as st

import aml


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_resumed_run_matches_an_uninterrupted_run(cli, tmp_path, signal_number):
    options = (
        "--library",
        "simulated",
        "--backend",
        "aria",
        "--batch",
        3,
        "--budget",
        42,
        "--no-early-stop",
    )
    process = start_command("run", *options, "--out", tmp_path / "broken")
    wait_until(lambda: len(read_stored_scans(tmp_path / "broken")) > 10)
    os.kill(process.pid, signal_number)
    process.join()
    assert process.exitcode == {signal.SIGKILL: -9, signal.SIGINT: 130}[signal_number]
    assert len(read_stored_scans("broken")) < 42
    assert (
        cli("run", "--resume", "--out", "broken")[0]
        == cli("run", *options, "--out", "whole")[0]
        == 0
    )
    assert Path("broken/phase_map.csv").read_text() == Path("whole/phase_map.csv").read_text()
    resumed, uninterrupted = (
        pd.read_csv(f"{name}/steps.csv").drop(columns="seconds") for name in ("broken", "whole")
    )
    pd.testing.assert_frame_equal(resumed, uninterrupted)


SMALL_LIBRARY = aml.simulate_library(14, phases=2, points=60, seed=5)


ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["ask", "tell", "tell", "tell", "dead", "skip", "undo", "resume", "map"]),
        st.integers(0, 13),
    ),
    min_size=10,
    max_size=30,
)


@pytest.mark.slow
@given(ACTIONS, st.booleans())
def test_any_sequence_of_actions_agrees_with_a_simple_model(actions, frugal):
    with tempfile.TemporaryDirectory() as directory:
        campaign = make_campaign(SMALL_LIBRARY, store=directory, backend="aria", frugal=frugal)
        history = []
        pending = set()
        for action, site in actions:
            if action == "ask":
                requested = set(campaign.ask(site % 3 + 1))
                assert not requested & (pending | {logged_site for _, logged_site in history})
                pending |= requested
            elif action == "undo" and history:
                campaign.undo()
                history, pending = history[:-1], set()
            elif action == "resume":
                campaign.close()
                campaign, pending = aml.Campaign.open(directory), set()
            elif action == "map":
                np.testing.assert_allclose(campaign.phase_map().probabilities.sum(axis=1), 1)
            elif action == "skip":
                campaign.skip(site)
                history.append((action, site))
            elif action in ("tell", "dead"):
                campaign.tell(site, SMALL_LIBRARY.patterns[site] * (action == "tell"))
                history += [(action, site)] * (action == "dead" or (action, site) not in history)
            assert campaign.measured == [
                logged_site for kind, logged_site in history if kind == "tell"
            ]
        assert set(np.flatnonzero(campaign.phase_map().measured)) == set(campaign.measured)
        campaign.close()
