"""The set-up of Adams et al., Quantum Kernel Machine Learning for Autonomous Materials Science."""

import json
import re
from pathlib import Path

import numpy as np
from scipy.special import expit

from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.datasets.downloads import fetch_file

# Four Fe-Ga-Pd sites from each phase region, in the order of the paper's matrices.
SITE_INDICES = (
    *(25, 68, 112, 161),
    *(37, 91, 136, 184),
    *(77, 85, 128, 224),
    *(168, 229, 220, 233),
    *(195, 210, 256, 264),
)
AXIS_SLICE = slice(1, None)  # 37.02° to 48°
_SIGMOID_SLOPE_PER_COUNT = 0.001  # of the paper's intensity transform
_ANGLE_COUNT = 150  # six for each of the paper's 25 qubits


def encode_paper_angles(patterns: Floats, angle_count: int = _ANGLE_COUNT) -> Floats:
    """Return π·(s − min s)/(max s − min s) over all `patterns`, with s = 1/(1 + e^(−I/1000)).

    The intensities I are sampled uniformly along each pattern. The angles depend on the intensity
    scale and on the other patterns, so a campaign does not use them.
    """
    columns = np.linspace(0, patterns.shape[1] - 1, angle_count).astype(int)
    sigmoid_values = expit(_SIGMOID_SLOPE_PER_COUNT * patterns[:, columns])
    return np.pi * (sigmoid_values - sigmoid_values.min()) / (np.ptp(sigmoid_values) or 1)


def read_job_record(path: Path) -> Floats:
    """Read the kernel matrix from a JSON file of IonQ jobs in the authors' format."""
    try:
        jobs = json.loads(path.read_bytes())["kernel_entries"]
        fidelities_by_pair = {
            tuple(sorted(map(int, re.findall(r"\d+", key)))): job["result"].get("0", 0.0)
            for key, job in jobs.items()
        }
        pattern_count = max(map(max, fidelities_by_pair)) + 1
        return np.array(
            [
                [
                    1.0 if i == j else fidelities_by_pair[min(i, j), max(i, j)]
                    for j in range(pattern_count)
                ]
                for i in range(pattern_count)
            ],
            dtype=float,
        )
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path.name} is not a complete record of IonQ jobs: {error!r}."
        ) from error


def load_ionq_record() -> Floats:
    """Load the authors' matrix from IonQ's cloud simulator (Aria noise model, 1,024 shots)."""
    return read_job_record(fetch_file("ionq", "kernel_cpu_test_results_240829.json"))
