"""The scores that the study commands write, against scikit-learn's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, cross_val_score

RIDGES = np.logspace(-8, 2, 41)
WIDTH_FACTORS = np.geomspace(1 / 8, np.sqrt(8), 8)


def write_table(x, y):
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "hardness": y}).to_csv("table.csv", index=False)


def compute_product_gram(x, bandwidth):
    """The closed form of the fidelity of RY(bπx) product states."""
    return (np.cos(bandwidth * np.pi * (x[:, None] - x) / 2) ** 2).prod(axis=2)


def predict_for_each_ridge(gram, y, train, test):
    """Return test rows×ridges. KernelRidge takes one ridge for each target column."""
    mean = y[train].mean()
    targets = np.tile(y[train, None] - mean, len(RIDGES))
    model = KernelRidge(RIDGES, kernel="precomputed").fit(gram[np.ix_(train, train)], targets)
    return mean + model.predict(gram[np.ix_(test, train)])


def compute_tuned_rmse(grams, y, train, test):
    """Select the matrix and ridge on five interleaved folds of `train`, and score on `test`."""
    errors = np.zeros((len(grams), len(RIDGES)))
    for fitted, validated in PredefinedSplit(train % 5).split():
        for index, gram in enumerate(grams):
            predictions = predict_for_each_ridge(gram, y, fitted, validated)
            errors[index] += ((predictions - y[validated, None]) ** 2).sum(axis=0)
    gram_index, ridge_index = np.unravel_index(errors.argmin(), errors.shape)
    predictions = predict_for_each_ridge(grams[gram_index], y, train, test)
    return root_mean_squared_error(y[test], predictions[:, ridge_index])


@pytest.mark.slow
def test_regress_scores_match_scikit_learn(cli, rng):
    x = rng.random((22, 2))
    y = np.sin(4 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, len(x))
    write_table(x, y)
    assert cli("regress", "--table", "table.csv", "--test-rows", 6, "--out", "out")[0] == 0

    # Each grid is centred on the width at which the median kernel entry is 0.5.
    gamma = np.log(2) / np.median(pdist(x, "sqeuclidean"))
    bandwidth = next(
        value
        for value in 2 ** np.arange(-12, 4, 0.5)
        if np.median(compute_product_gram(x, value)[np.triu_indices(len(x), 1)]) <= 0.5
    )
    grids = {
        "linear": [linear_kernel(x) + 1],
        "rbf": [rbf_kernel(x, gamma=gamma * factor**2) for factor in WIDTH_FACTORS],
        "product": [compute_product_gram(x, bandwidth * factor) for factor in WIDTH_FACTORS],
    }
    train, test = np.split(np.arange(len(x)), [16])
    expected = {name: compute_tuned_rmse(grams, y, train, test) for name, grams in grids.items()}
    scores = pd.read_csv("out/scores.csv", index_col="kernel")
    assert scores.loc[list(grids), "score"].to_dict() == pytest.approx(expected, rel=1e-4)
    assert set(scores["settings_tried"]) == {1, 8}

    predictions = pd.read_csv("out/predictions.csv")
    for name, row in scores.iterrows():
        rmse = root_mean_squared_error(y[test], predictions[name])
        assert row["score"] == pytest.approx(rmse, rel=1e-4)
        assert row["minus_rbf"] == pytest.approx(rmse - expected["rbf"], abs=1e-4)


@pytest.mark.slow
def test_descent_error_past_the_peak_matches_least_squares(cli, rng):
    # Evenly spaced columns equal their own ranks, which are the circuit's inputs.
    x = np.column_stack([rng.permutation(np.linspace(0, 1, 300)) for _ in range(2)])
    y = np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]) + rng.normal(0, 0.2, len(x))
    write_table(x, y)
    options = "--table", "table.csv", "--qubits", 2, "--size", 100, "--out", "out"
    status, output, _ = cli("descent", *options)
    assert status == 0
    assert "past the peak" in output
    assert "--library" not in Path("out/report.html").read_text("utf-8")

    # The product kernel spans the products of 1, cos πx and sin πx over the two columns.
    basis = np.stack([np.ones_like(x), np.cos(np.pi * x), np.sin(np.pi * x)], axis=2)
    features = np.einsum("ni,nj->nij", basis[:, 0], basis[:, 1]).reshape(len(x), -1)
    expected = -cross_val_score(
        LinearRegression(fit_intercept=False),
        features,
        y,
        scoring="neg_mean_squared_error",
        cv=ShuffleSplit(60, train_size=100, random_state=0),
    ).mean()
    curves = pd.read_csv("out/descent.csv").query("feature_map == 'product' and size == 100")
    ridgeless = curves.loc[curves["ridge"].idxmin()]
    # The two means over random training sets differ with a standard error of about 1.5%.
    assert ridgeless["measured"] == pytest.approx(expected, rel=0.05)
    assert ridgeless["predicted"] == pytest.approx(expected, rel=0.05)
