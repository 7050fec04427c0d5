import numpy as np
import pytest

import aml
from aml.studies.double_descent import predict_excess_risk


def test_predicted_risk_matches_ridgeless_limits_of_flat_spectrum():
    eigenvalues, coefficients = np.ones(100), np.full(100, 0.1)
    assert predict_excess_risk(eigenvalues, coefficients, 0.25, 400, 1e-10) == pytest.approx(
        0.25 * 100 / 300
    )
    assert predict_excess_risk(eigenvalues, coefficients, 0.25, 25, 1e-10) == pytest.approx(
        0.75 + 0.25 * 25 / 75
    )


@pytest.mark.parametrize(("name", "rank"), [("hea", 64), ("product", 27)])
def test_predicted_risk_is_within_sampling_error_away_from_the_peak(name, rank):
    descent = aml.double_descent(feature_map=name, repeats=20)
    curves = descent.curves
    assert (descent.peak_size, descent.is_near_peak) == (rank, True)
    off_peak = curves[(curves["size"] <= rank / 4) | (curves["size"] >= 4 * rank)]
    standard_errors = (off_peak["high"] - off_peak["low"]) / (2 * 2.09)
    assert ((off_peak["predicted"] - off_peak["measured"]).abs() < 3.5 * standard_errors).all()
    ridgeless_error, regularized_error = curves.loc[curves["size"] == rank, "median"]
    assert ridgeless_error > 10 * regularized_error


def extract_plotted_peaks(report):
    """Yield each pane's title, marked size, and the size of its highest ridgeless error."""
    for pane in report.charts["descent"].panels:
        measured_series = next(s for s in pane.series if s.name == "Tested, almost no ridge")
        yield pane.title, pane.vertical_line, measured_series.x.iloc[np.argmax(measured_series.y)]


def test_verdict_and_chart_report_same_peak(fe_ga_pd):
    problem = aml.Problem.from_library(fe_ga_pd, numeric=True)
    report = aml.descent_report([aml.double_descent(problem, "hea", size=30, repeats=10)])
    [(title, mark, peak_size)] = extract_plotted_peaks(report)
    assert (title, mark) == (f"hea, 3 qubits: tested peak at {peak_size}", 30)
    assert f"peaks at {peak_size} training rows" in report.verdict[1]
    assert report.verdict[0].startswith("In predicting magnetisation, a training size of 30 is")


def test_all_columns_are_used_and_size_defaults_to_available_rows(rng):
    latent_factor = rng.random((900, 1))
    x = np.hstack([rng.random((900, 3)), latent_factor + 0.05 * rng.random((900, 4))])
    problem = aml.Problem.from_arrays(x, latent_factor[:, 0])
    descent = aml.double_descent(problem, "product", repeats=3)
    assert descent.ridgeless_errors.iloc[-1] < 0.1 * problem.y.var()
    assert (descent.training_size, descent.curves["size"].max()) == (900, 900)
    assert "At 900 rows the predicted" in aml.descent_report([descent]).verdict[1]


def test_table_shorter_than_peak_reports_rising_error(rng):
    problem = aml.Problem.from_arrays(rng.random((50, 3)), rng.random(50))
    descent = aml.double_descent(problem, "hea", size=30, repeats=10)
    conclusion, findings, *_ = aml.descent_report([descent]).verdict
    assert "still rising at 40 training rows" in findings
    assert conclusion.endswith("30 is where the error is rising for hea, so use a ridge.")
    ridgeless_error, regularized_error = descent.curves.loc[descent.curves["size"] == 30, "median"]
    assert ridgeless_error > 3 * regularized_error
