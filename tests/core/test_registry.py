import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aml
from aml.core.registry import KERNEL_NAMES
from aml.quantum.feature_maps import FEATURE_MAPS

NEW_KERNEL = """
import numpy as np
from scipy.spatial.distance import cdist
from aml.kernels.base import Kernel

class Laplacian(Kernel):
    def gram(self, x, y=None):
        print("laplacian was called")
        return np.exp(-cdist(x, x if y is None else y))

KERNEL = Laplacian()
"""
NEW_FEATURE_MAP = """
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.gates import Gate

class Angle(FeatureMap):
    default_bandwidth = 1.0

    def _generate_gates(self):
        return (Gate("ry", (qubit,), qubit) for qubit in range(self.qubits))

FEATURE_MAP = Angle
"""


def run_python(program, directory=None):
    """Return the lines that `program` prints."""
    command = [sys.executable, "-c", program]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package, which a process in its parent directory imports."""
    return shutil.copytree(Path(aml.__file__).parent, tmp_path / "aml")


def test_built_in_names_keep_their_output_order():
    assert KERNEL_NAMES[:4] == ("quantum", "projected", "rbf", "cosine")
    assert tuple(FEATURE_MAPS)[:4] == ("peters", "zz", "product", "hea")


@pytest.mark.slow
def test_listing_kernels_and_showing_help_do_not_import_numpy():
    program = """
import sys
from aml.cli.main import main
from aml.core.registry import KERNEL_NAMES
assert main(["--help"]) == 0
print([name for name in ("numpy", "tensorflow") if name in sys.modules])
"""
    assert run_python(program)[-1] == "[]"


@pytest.mark.slow
def test_one_new_module_adds_a_classical_kernel(package_copy):
    (package_copy / "kernels/classical/laplacian.py").write_text(NEW_KERNEL)
    program = """
import json, aml
from aml.core.registry import KERNEL_NAMES
aml.map_library(aml.simulate_library(30, phases=2, points=200), kernel="laplacian")
print(json.dumps(KERNEL_NAMES))
"""
    *messages, names = run_python(program, package_copy.parent)
    assert "laplacian was called" in messages
    assert json.loads(names) == [*KERNEL_NAMES[:4], *sorted([*KERNEL_NAMES[4:], "laplacian"])]


@pytest.mark.slow
def test_one_new_module_adds_a_feature_map(package_copy):
    (package_copy / "quantum/feature_maps/angle.py").write_text(NEW_FEATURE_MAP)
    program = """
import aml, math
print(aml.make_feature_map("angle").name)
print(aml.fidelity_matrix([[0, 0], [math.pi / 2, math.pi / 3]], feature_map="angle")[0, 1])
"""
    name, fidelity = run_python(program, package_copy.parent)
    assert name == "angle"
    assert float(fidelity) == pytest.approx(1 / 2 * 3 / 4)  # cos²(π/4)·cos²(π/6)
