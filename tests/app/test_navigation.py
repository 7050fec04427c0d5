import os
import subprocess
import sys

import pytest
from helpers import ROOT

# Streamlit calls keras.backend.clear_session() after a script if `keras` has been imported.
SCRIPT = """
import sys
from unittest.mock import patch
from streamlit.testing.v1 import AppTest

if sys.argv[1:]:
    app = AppTest.from_file(sys.argv[1], default_timeout=120)
    app.query_params["library"] = "Your own files"
    assert not app.run().exception

import aml.gp.runtime
from tensorflow.python.eager.context import Context

with patch.object(Context, "clear_kernel_cache") as clear_kernel_cache:
    aml.gp.runtime.tf.constant(1)
    AppTest.from_string("pass", default_timeout=120).run()
    import threading
    for thread in threading.enumerate():
        if thread.name.startswith("ScriptRunner"):
            thread.join()
print(clear_kernel_cache.called)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "is_cleared"),
    [([], True), ([ROOT / "aml/app/main.py"], False)],
    ids=["positive control without the app", "with the app"],
)
def test_app_keeps_tensorflow_caches_between_script_runs(tmp_path, arguments, is_cleared):
    environment = {name: value for name, value in os.environ.items() if "KERAS" not in name}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, *arguments], cwd=tmp_path, env=environment, text=True
    )
    assert output.split()[-1] == str(is_cleared)
