import html

import numpy as np
import pandas as pd
import pytest

import aml
from aml.core.errors import InputError
from aml.plots.plotly_renderer.charts import render_panel
from aml.studies.confidence_intervals import CrossedBootstrap, compute_katz_interval
from aml.studies.subset_classification import draw_subsets, select_by_marginal_likelihood


@pytest.fixture(scope="module")
def study(fe_ga_pd):
    return aml.few_shot_study(fe_ga_pd, sizes=[10, 19])


@pytest.fixture(scope="module")
def study_with_controls(fe_ga_pd):
    return aml.few_shot_study(fe_ga_pd, sizes=[6], subsets=3, controls=True)


@pytest.mark.slow
def test_complexity_and_geometric_difference_match_reference(study_with_controls):
    table = study_with_controls.complexity.set_index("kernel")
    actual = table.loc[
        ["ionq-record", "quantum-exact", "rbf", "cosine", "identity"], "model_complexity"
    ]
    np.testing.assert_allclose(actual, [19.4377, 28.9954, 36.8507, 37.1970, 20], atol=1e-3)
    actual = table.loc[["rbf", "cosine"], ["g_to_ionq-record", "g_to_quantum-exact"]]
    np.testing.assert_allclose(actual, [[10.7425, 10.3867], [11.7856, 11.8351]], atol=1e-3)
    np.testing.assert_allclose(
        table.loc[["cosine+ridge", "rbf+ridge"], "model_complexity"], [21.6, 25.8], atol=0.06
    )
    assert (table["one_vs_rest"] <= table["bound_from_ionq-record"].fillna(np.inf)).all()


@pytest.mark.slow
def test_engineered_labels_match_the_authors_and_saturate_the_bound(study):
    assert "".join(str(int(value > 0)) for value in study.engineered) == "11100001001110101110"
    classical = study.matrices["cosine"]
    quantum = study.matrices["ionq-record"]
    y = study.engineered
    ratio = y @ np.linalg.solve(classical, y) / (y @ np.linalg.solve(quantum, y))
    assert ratio == pytest.approx(aml.geometric_difference(classical, quantum) ** 2)


@pytest.mark.slow
def test_accuracies_match_reference_with_equal_test_counts(study):
    table = study.accuracy.query("labels == 'expert'").set_index(["size", "kernel"])
    kernels = ["ionq-record", "quantum-exact", "rbf", "cosine"]
    np.testing.assert_allclose(table.loc[19].loc[kernels, "accuracy"], [0.9, 1, 1, 1])
    np.testing.assert_allclose(
        table.loc[10].loc[kernels, "accuracy"], [0.68, 0.78, 0.84, 0.86], atol=0.06
    )
    assert set(table.loc[10]["tested"]) == {200}


@pytest.mark.slow
def test_katz_plot_has_bands_and_reference_line(study):
    figure = render_panel(aml.few_shot_report(study).charts["ratios"].panels[0])
    low, high, ratio = figure.data[:3]
    assert "Quantum ÷ rbf, on the library's labels" in html.unescape(figure.layout.title.text)
    assert (figure.layout.shapes[0].y0, ratio.name, high.fill) == (1, "quantum-exact", "tonexty")
    assert list(ratio.x) == [10, 19]
    assert low.y[0] < ratio.y[0] < high.y[0]


@pytest.mark.slow
def test_identity_scores_at_chance_and_verdict_starts_with_conclusion(study_with_controls):
    accuracy = study_with_controls.accuracy.query("labels == 'expert' and size == 6").set_index(
        "kernel"
    )
    assert accuracy.loc["identity", "accuracy"] < 0.3 < accuracy.loc["rbf tuned", "accuracy"]
    conclusion, *details = aml.few_shot_report(study_with_controls).verdict
    assert conclusion.startswith("No: no quantum kernel learned the phase labels of Fe-Ga-Pd")
    assert any(line.startswith("With equal tuning") for line in details)


@pytest.mark.slow
def test_tuning_selects_kernel_matching_training_labels():
    labels = np.arange(12) % 3
    matching_gram = 0.9 * (labels[:, None] == labels) + 0.1 * np.eye(12)
    grid = np.array([np.eye(12), matching_gram, 0.9 + 0.1 * np.eye(12)])
    assert set(select_by_marginal_likelihood(grid, draw_subsets(12, 9, 5, 0), labels)) == {1}


@pytest.mark.parametrize(
    ("gram", "message"),
    [(np.ones((3, 3)), "singular"), (np.array([[1, 2, 0], [2, 1, 0], [0, 0, 1.0]]), "indefinite")],
)
def test_noninvertible_matrix_requires_ridge(gram, message):
    with pytest.raises(InputError, match=message):
        aml.model_complexity(gram, [0, 1, 1])
    assert 0 < aml.model_complexity(gram, [0, 1, 1], ridge=2) < 10


def test_katz_interval_matches_formula_including_zero_counts():
    bound_factor = np.exp(1.959964 * np.sqrt(1 / 30 + 1 / 40 - 2 / 50))
    assert compute_katz_interval(30, 40, 50) == pytest.approx(
        (0.75, 0.75 / bound_factor, 0.75 * bound_factor)
    )
    high = 0.5 / 10.5 * np.exp(1.959964 * np.sqrt(1 / 0.5 + 1 / 10.5 - 2 / 20.5))
    assert compute_katz_interval(0, 10, 20) == pytest.approx((0, 0, high))
    assert compute_katz_interval(10, 0, 20) == pytest.approx((np.inf, 1 / high, np.inf))
    assert compute_katz_interval(0, 0, 20)[1:] == (0, np.inf)


def test_repeated_outcomes_narrow_katz_but_not_paired_interval():
    first_outcomes = np.tile(np.arange(20) < 12, (50, 1))
    second_outcomes = np.tile(np.arange(20) > 5, (50, 1))
    bootstrap = CrossedBootstrap(50, 20, seed=0)
    paired = bootstrap.compute_ratio_interval(
        bootstrap.compute_totals(first_outcomes * 1.0),
        bootstrap.compute_totals(second_outcomes * 1.0),
    )
    assert compute_katz_interval(600, 700, 1000).high < 1 < paired.high


@pytest.mark.slow
def test_benchmark_command_accepts_user_matrix(cli, tmp_path):
    from library_files import write_library

    table, scans = write_library(
        small_library := aml.simulate_library(9, phases=2, points=90), tmp_path
    )
    user_matrix = aml.Cosine()(small_library.patterns)
    user_matrix[0, 1] = user_matrix[1, 0] = -1
    pd.DataFrame(user_matrix).to_csv("mine.csv")
    options = "--compositions", table, "--patterns", scans, "--labels", "labels.csv", "--subsets", 3
    status, output, _ = cli("benchmark", *options, "--matrix", "mine.csv", "--out", "out")
    assert status == 0
    assert "mine was indefinite" in output
    assert pd.read_csv("out/complexity.csv").set_index("kernel").loc["mine", "ridge"] > 0
    assert (
        set(pd.read_csv("out/ratios.csv")["size"])
        == set(pd.read_csv("out/accuracy.csv")["size"])
        == set(range(5, 9))
    )
    assert (tmp_path / "out/kernel_matrices.png").exists()
