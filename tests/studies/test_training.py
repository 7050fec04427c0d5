import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

import aml
from aml.studies import kernel_metrics
from aml.studies.training import AlignmentObjective, create_quantum_model, create_rbf_model


@pytest.mark.parametrize("qubits", [None, 2, 5])
def test_gradient_matches_finite_differences(rng, qubits):
    model = (
        create_quantum_model(aml.make_feature_map(qubits=qubits)) if qubits else create_rbf_model(9)
    )
    objective = AlignmentObjective(
        model, rng.random((7, len(model.feature_indices))) / 2, np.eye(3)[np.arange(7) % 3], True
    )
    parameters = rng.normal(0, 0.05, len(model.feature_indices) + 1)
    np.testing.assert_allclose(
        objective(parameters)[1],
        approx_fprime(parameters, lambda p: objective(p)[0], 1e-7),
        atol=1e-5,
    )


def test_training_finds_informative_feature_using_only_training_rows(rng):
    x = rng.random((120, 6))
    problem = aml.Problem.from_arrays(x, x[:, 1] > 0.5)
    encoding = aml.train_encoding(problem, np.arange(80))
    assert np.argmax(encoding.weights) == 1
    assert aml.training_report(problem, encoding, None).verdict[0].endswith("most weight to x2.")
    assert encoding == aml.train_encoding(
        replace(problem, y=np.append(problem.y[:80], ~problem.y[80:])), np.arange(80)
    )
    inputs = problem.build_inputs(problem.create_feature_map("peters"))[80:]
    before, after = (
        kernel_metrics.compute_alignment(
            aml.fidelity_matrix(w * inputs, bandwidth=encoding.bandwidth), problem.targets[80:]
        )
        for w in (1, np.array(encoding.weights))
    )
    assert after > before + 0.05


@pytest.mark.parametrize(
    ("quantum", "rbf", "ending"),
    [
        (0.2, 0.2, "but so does a classical RBF with the same training."),
        (0.2, 0.0, "predicts kind better than the classical cosine kernel."),
        (0.0, 0.2, "does not beat the classical cosine kernel at predicting kind."),
    ],
)
def test_verdict_compares_quantum_gain_with_trained_rbf(rng, quantum, rbf, ending):
    problem = aml.Problem.from_arrays(rng.random((20, 2)), ["a", "b"] * 10, target="kind")
    differences = np.array([quantum, rbf])
    evaluation = pd.DataFrame(
        {"size": 10, "kernel": ["quantum trained", "rbf trained"], "accuracy": 0.6 + differences}
    ).assign(
        minus_cosine=differences,
        minus_cosine_low=differences - 0.1,
        minus_cosine_high=differences + 0.1,
    )
    untrained = aml.Encoding(2, 1.0, (1.0,) * 12)
    assert aml.training_report(problem, untrained, evaluation).verdict[0].endswith(ending)


@pytest.mark.slow
def test_evaluation_pairs_every_kernel_with_cosine(library):
    table = aml.evaluate_training(
        aml.Problem.from_library(library), sizes=(10,), subsets=3
    ).set_index("kernel")
    assert {"quantum trained", "rbf trained"} < set(table.index)
    np.testing.assert_allclose(
        table["minus_cosine"], table["accuracy"] - table.loc["cosine", "accuracy"], atol=1e-12
    )
    assert table["accuracy"].min() > 0.7


@pytest.mark.slow
def test_saved_encoding_is_used_by_run_and_study(cli, tmp_path):
    from library_files import write_library

    table, scans = write_library(
        small_library := aml.simulate_library(16, phases=2, points=200), tmp_path
    )
    data_options = "--compositions", table, "--patterns", scans, "--labels", "labels.csv"
    assert cli("train", *data_options, "--out", "trained")[0] == 0
    encoding = aml.Encoding.load("trained/encoding.json")
    assert (
        cli(
            "run",
            *data_options,
            "--encoding",
            "trained/encoding.json",
            "--budget",
            7,
            "--out",
            "run",
        )[0]
        == 0
    )
    assert (
        tuple(json.loads(Path("run/summary.json").read_text())["settings"]["weights"])
        == encoding.weights
    )
    trained, untrained = (
        aml.few_shot_study(small_library, sizes=[5], subsets=2, **options).matrices["quantum-exact"]
        for options in (encoding.settings(), {"prepared": True})
    )
    assert np.abs(trained - untrained).max() > 0.01
    Path("newer.json").write_text(encoding.to_json().replace('"version": 1', '"version": 2'))
    assert "newer aml" in cli("run", "--encoding", "newer.json")[2]
