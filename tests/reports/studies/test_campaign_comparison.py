import pandas as pd
import pytest

from aml.reports.studies.campaign_comparison import comparison_report
from aml.studies.campaign_comparison import Comparison


@pytest.mark.parametrize(
    ("rbf", "cosine", "conclusion"),
    [
        ([0.9, 0.92], [0.5, 0.51], "the rbf kernel with entropy acquisition gives the best map"),
        ([0.99, 0.6], [0.5, 0.9], "neither choice clearly gives the best map"),
        ([0.9], [0.5], "one seed cannot show which gives the best map"),
    ],
)
def test_verdict_starts_with_conclusion_and_has_clipped_bounds(rbf, cosine, conclusion):
    runs = pd.DataFrame(
        {"kernel": kernel, "seed": seed, "fmi": score, "ari": score}
        for kernel, scores in {"cosine": cosine, "rbf": rbf}.items()
        for seed, score in enumerate(scores)
    ).assign(method="default", acquisition="entropy", measured=30)
    curves = runs.assign(low=0, high=1, ari_low=0, ari_high=1)
    verdict = comparison_report(Comparison("A wafer", "the labels", runs, curves)).verdict
    assert verdict[0] == f"At 30 sites of A wafer, {conclusion}."
    assert verdict[-1].startswith("Classical kernels: rbf (")
    assert "nan" not in " ".join(verdict)
    if "neither" in conclusion:
        assert "[0.00, 1.00]" in verdict[1]
