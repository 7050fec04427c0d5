import os
import subprocess
import sys

import pytest
from helpers import ROOT

from aml.gp.native_log_filter import suppress_native_logs


def test_only_native_log_lines_are_suppressed_inside_the_context(capfd):
    with suppress_native_logs():
        os.write(2, b"WARNING: All log messages before absl::InitializeLog() go to STDERR\n")
        os.write(2, b"I0000 00:00:1799.12   41 port.cc:153] oneDNN custom operations are on.\n")
        os.write(2, b"Waiting for the scan of site 4\n")
    os.write(2, b"I0000 00:00:1799.13   41 later.cc:1] kept\n")
    assert capfd.readouterr().err.splitlines() == [
        "Waiting for the scan of site 4",
        "I0000 00:00:1799.13   41 later.cc:1] kept",
    ]


@pytest.mark.slow
def test_first_regression_after_preload_traces_no_graph():
    program = """
import numpy as np
from gp_trace_counter import record_traces
from aml import gp

traces = record_traces()
gp.start_preload().join()
print(gp.is_loaded(), len(traces) > 0)
traces.clear()

from aml.gp import regression

views = np.random.default_rng(0).random((2, 7, 3))
regression.predict_mean(views, regression.fit_regression(views, views[0]).weights, views)
regression.predict_variance(views[0], views[1])
print(len(traces))
"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert process.stdout.split() == ["True", "True", "0"], process.stderr


@pytest.mark.slow
def test_exit_during_preload_prints_no_error():
    program = "from aml import gp; gp.start_preload(); print(gp.is_loaded())"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "False\n", "")
