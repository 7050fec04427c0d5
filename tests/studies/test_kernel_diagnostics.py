from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_course_data
from qiskit.quantum_info import random_statevector

import aml
from aml.quantum.statevector import DenseStates
from aml.studies import kernel_metrics
from aml.studies.kernel_comparison import KernelSetting

X, Y = make_course_data()


def draw_haar_states(rng, state_count, qubits):
    return DenseStates(
        np.array([random_statevector(2**qubits, rng).data for _ in range(state_count)]), qubits
    )


@pytest.mark.parametrize(
    ("reps", "bandwidth", "expected"),
    [(2, 1.0, 29.798), (1, 1.0, 29.503), (2, 0.3, 22.661), (1, 0.1, 5.984)],
)
def test_effective_dimension_matches_course_values(reps, bandwidth, expected):
    gram = aml.fidelity_matrix(X[:40], feature_map="zz", reps=reps, bandwidth=bandwidth)
    assert round(kernel_metrics.compute_effective_dimension(gram), 3) == expected


@pytest.mark.parametrize(
    ("reps", "bandwidth", "expected"), [(1, 1.0, -0.8264), (3, 1.0, -0.9906), (1, 0.1, -0.4431)]
)
def test_concentration_slope_matches_course_values(rng, reps, bandwidth, expected):
    """With 400 pairs for each size, this slope and the course's have a standard error of 0.015."""
    qubit_counts = range(2, 11)
    deviations = [
        kernel_metrics.compute_concentration(
            aml.make_feature_map("zz", qubits=n, reps=reps), *rng.random((2, 400, n)), bandwidth
        )[1]
        for n in qubit_counts
    ]
    assert kernel_metrics.fit_concentration_slope(qubit_counts, deviations) == pytest.approx(
        expected, abs=0.06
    )


def test_projected_kernel_matches_course_values():
    entries = kernel_metrics.get_off_diagonal(
        aml.ProjectedKernel(aml.make_feature_map("zz", inputs=4, reps=1))(X[:40])
    )
    assert (entries.mean(), entries.min()) == pytest.approx((0.627587, 0.144005), abs=1e-6)


def test_entanglement_of_product_bell_and_haar_states(rng):
    product = DenseStates(np.array([[1, 0, 0, 0], [0, 0, 0, 1], [0.5] * 4], complex), 2)
    bell = DenseStates(np.array([[1, 0, 0, 1]]) / np.sqrt(2 + 0j), 2)
    assert kernel_metrics.compute_meyer_wallach(product.compute_bloch_vectors()) == pytest.approx(
        0, abs=1e-12
    )
    assert kernel_metrics.compute_meyer_wallach(bell.compute_bloch_vectors()) == pytest.approx(1)
    assert kernel_metrics.compute_meyer_wallach(
        draw_haar_states(rng, 1000, 4).compute_bloch_vectors()
    ) == pytest.approx(14 / 17, abs=0.01)


def test_expressibility_of_haar_states_and_of_one_fixed_state(rng):
    assert (
        kernel_metrics.compute_expressibility(
            draw_haar_states(rng, 3000, 3).compute_paired_fidelities(
                draw_haar_states(rng, 3000, 3)
            ),
            3,
        )
        < 0.02
    )
    assert kernel_metrics.compute_expressibility(np.ones(9), 25) == pytest.approx(
        (2**25 - 1) * np.log(75)
    )


def test_alignment_and_sensitivity_match_closed_forms(rng):
    signs = np.array([1, -1, 1, 1.0])
    assert kernel_metrics.compute_alignment(np.outer(signs, signs), signs) == pytest.approx(1)
    assert kernel_metrics.compute_alignment(np.eye(4), signs, center=False) == pytest.approx(0.5)
    infidelities = kernel_metrics.compute_sensitivity(
        aml.make_feature_map("product", qubits=25), rng.random((2, 25)), step=0.1
    )
    np.testing.assert_allclose(infidelities, np.sin(0.05 * np.pi) ** 2)


def test_shot_counts_and_ridge_floor_match_course_values(rng):
    assert [kernel_metrics.compute_required_shots(k, 0.01) for k in (0.5, 0.0625, 0.002)] == [
        2500,
        586,
        20,
    ]
    assert kernel_metrics.compute_required_shots(
        1 / 16, 1e-3, "swap"
    ) / kernel_metrics.compute_required_shots(1 / 16, 1e-3) == pytest.approx(17, abs=1e-3)
    gram = aml.fidelity_matrix(X[:40], feature_map="zz", reps=1, bandwidth=0.1)
    assert kernel_metrics.compute_ridge_floor(gram, 100) == pytest.approx(0.59742, abs=1e-5)
    assert (
        -0.6
        < kernel_metrics.compute_spectrum(kernel_metrics.add_shot_noise(gram, 100, rng))[-1]
        < -0.2
    )


@pytest.mark.slow
def test_diagnose_detects_rbf_equivalent_kernel():
    small_library = aml.simulate_library(24, phases=2, points=200, seed=100)
    report = aml.diagnosis_report(aml.diagnose(aml.Problem.from_library(small_library)))
    ranking = report.tables["ranking"].set_index("kernel")
    assert set(ranking.index) == {"peters", "zz", "product", "hea", "projected"}
    assert report.verdict[0].startswith("No: no quantum kernel beats")
    assert ranking.loc["peters", "rbf_correlation"] > 0.95
    assert ranking.loc["peters", "entanglement"] > 0.1 > ranking.loc["product", "entanglement"]
    assert report.tables["sensitivity"]["feature"].between(25, 65).all()


def test_head_to_head_detects_better_quantum_kernel(rng):
    x = rng.random((200, 4))
    generating_map = aml.make_feature_map("product", inputs=4, bandwidth=4.0)
    y = aml.FidelityKernel(generating_map)(x, x[:30]) @ rng.normal(size=30)

    grids = {
        "rbf": [KernelSetting(aml.RBF(g), x) for g in (1, 10, 100)],
        "product": [KernelSetting(aml.FidelityKernel(generating_map), x)],
    }
    assert (
        "better than rbf"
        in aml.contest_report(aml.head_to_head(aml.Problem.from_arrays(x, y), grids)).verdict[1]
    )


@pytest.mark.slow
def test_oversized_feature_map_is_skipped_and_reported(rng, cli):
    table = pd.DataFrame(rng.normal(size=(12, 28))).add_prefix("f")
    table.assign(label=np.where(table["f0"] > 0, "hard", "soft")).to_csv(
        "table.csv", sep=";", index=False
    )
    assert cli("diagnose", "--table", "table.csv", "--out", "out")[0] == 0
    assert "zz was not tried" in (verdict := Path("out/verdict.txt").read_text())
    assert "GB of memory" in verdict
