import subprocess
import sys

from aml.acquisition.scoring import ACQUISITIONS

NEW_ACQUISITION = """
import numpy as np

def score_sites(choice):
    return np.arange(len(choice.space.points), dtype=float)
"""
PROGRAM = """
from aml.acquisition import functions
functions.__path__.append(".")

import aml
from aml.acquisition.scoring import ACQUISITIONS
print(*ACQUISITIONS)
print(aml.Campaign([[n, 9 - n] for n in range(10)], acquisition="descending-index").ask(3))
"""


def test_new_module_adds_an_acquisition_function(tmp_path):
    (tmp_path / "descending_index.py").write_text(NEW_ACQUISITION)
    (tmp_path / "_helper.py").write_text("")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    names, sites = output.splitlines()
    added_names = sorted([*list(ACQUISITIONS)[3:], "descending-index"])
    assert names.split() == ["entropy", "random", "space-filling", *added_names]
    assert sites == "[9, 8, 7]"
