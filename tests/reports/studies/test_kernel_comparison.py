import re

import numpy as np
import pytest

import aml
from aml.kernels.classical import Linear
from aml.reports.studies.kernel_comparison import describe_quantum_advantage
from aml.studies.kernel_comparison import KernelSetting


def compare_kernels(x, y, **kernels):
    grids = {name: [KernelSetting(kernel, x)] for name, kernel in kernels.items()}
    return aml.head_to_head(aml.Problem.from_arrays(x, y, target="Hc"), grids)


@pytest.mark.parametrize("scale", [1e-7, 1e8])
def test_verdict_digits_are_scale_invariant(rng, scale):
    x = rng.random((40, 2))
    y = np.sin(5 * x[:, 0]) + rng.normal(0, 0.1, 40)

    def extract_digits(target):
        report = aml.contest_report(compare_kernels(x, target, rbf=aml.RBF(3), linear=Linear()))
        numbers = re.findall(r"(?<![e\d-])[-+]?([\d.]+\d)", report.verdict[1])
        return [number.replace(".", "").strip("0") for number in numbers]

    assert extract_digits(scale * y) == extract_digits(y)
    assert all(extract_digits(y))


def test_quantum_kernel_matched_by_linear_is_not_recommended(rng):
    x = rng.random((60, 2))
    quantum = aml.FidelityKernel(aml.make_feature_map("product", inputs=2))
    result = compare_kernels(x, x @ [1, 2], rbf=aml.RBF(300), linear=Linear(), product=quantum)
    assert describe_quantum_advantage(result).startswith(
        "No: the classical linear kernel predicts Hc"
    )
    result = compare_kernels(x, x @ [1, 2], rbf=aml.RBF(300), product=quantum)
    assert describe_quantum_advantage(result).startswith("Perhaps: product predicted Hc")


def test_baseline_uses_only_training_rows(rng):
    x, y = rng.random((40, 2)), np.repeat([0.5, 3.5], [30, 10])
    problem = aml.Problem.from_arrays(x, y)
    result = aml.head_to_head(problem, {"rbf": [KernelSetting(aml.RBF(), x)]}, test_rows=10)
    assert result.baseline_score == pytest.approx(3)


def test_no_kernel_is_recommended_for_noise_target():
    """Some kernel often scores a little better than the mean, or than the RBF, by chance."""
    quantum = aml.FidelityKernel(aml.make_feature_map("product", inputs=2))
    conclusions = []
    for rng in map(np.random.default_rng, range(100, 120)):
        x, y = rng.random((30, 2)), rng.normal(size=30)
        conclusions.append(
            describe_quantum_advantage(compare_kernels(x, y, rbf=aml.RBF(30), product=quantum))
        )
    assert sum("blind guess at Hc" in conclusion for conclusion in conclusions) >= 18


def test_conclusion_names_significant_kernel_even_if_not_top_scoring(rng):
    x = rng.random((40, 2))
    result = compare_kernels(x, x @ [1, 2], rbf=aml.RBF(300), linear=Linear(), wide=aml.RBF(3))
    result.table.loc[0, "minus_rbf_high"] = 1.0
    assert aml.contest_report(result).verdict[0].startswith("wide predicted Hc better than")


def test_class_predictions_are_class_names(rng):
    x = rng.random((40, 2))
    report = aml.contest_report(
        compare_kernels(x, np.where(x[:, 0] > 0.5, "bcc", "fcc"), rbf=aml.RBF())
    )
    table = report.tables["predictions"]
    assert (table["rbf"] == table["target"]).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 2, 5])
def test_few_column_table_has_finite_slopes_and_kernel_glossary(rng, columns):
    x = rng.random((20, columns))
    diagnosis = aml.diagnose(aml.Problem.from_arrays(x, np.sin(4 * x[:, 0]), target="Hc"))
    report = aml.diagnosis_report(diagnosis)
    assert np.isfinite(diagnosis.concentration["slope"]).all()
    assert diagnosis.ranking.set_index("kernel").loc["peters", "entanglement"] > 0
    assert "Hc" in report.verdict[0]
    assert re.search(
        r"Quantum kernels: peters \(.*zz \(.*hea \(.*Classical kernels: rbf \(", report.verdict[-1]
    )
