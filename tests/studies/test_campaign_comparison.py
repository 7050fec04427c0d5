from dataclasses import replace

import pandas as pd
import pytest
from distributed import LocalCluster
from helpers import make_campaign
from sklearn.metrics import fowlkes_mallows_score

import aml

COMPARE_OPTIONS = {"kernels": ["aria"], "seeds": 2, "budget": 8, "batch": 4}


@pytest.mark.slow
def test_serial_joblib_and_dask_curves_are_equal(library):
    serial = aml.compare(library, **COMPARE_OPTIONS, workers=1)
    assert len(serial.runs) == 2 * 2 * 2  # acquisitions, seeds and batches
    assert serial.runs["fmi"].nunique() > 2
    pd.testing.assert_frame_equal(
        aml.compare(library, **COMPARE_OPTIONS, workers=2).runs, serial.runs
    )
    # The worker shares this process and its TensorFlow import, but receives its tasks over TCP.
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        pd.testing.assert_frame_equal(
            aml.compare(library, **COMPARE_OPTIONS, scheduler=cluster.scheduler_address).runs,
            serial.runs,
        )


@pytest.mark.slow
def test_unlabeled_library_is_scored_against_full_map(library):
    comparison = aml.compare(
        replace(library, labels=None), ["cosine"], ["entropy"], 2, budget=30, batch=15, workers=1
    )
    assert "all sites" in aml.comparison_report(comparison).verdict[1]
    assert comparison.curves["fmi"].iloc[-1] > 0.8
    assert comparison.curves["high"].max() <= 1


@pytest.mark.slow
def test_published_method_uses_only_entropy_acquisition(library):
    methods = ["default", "published"]
    comparison = aml.compare(library, ["rbf"], seeds=[100], method=methods, budget=7, workers=1)
    final_scores = comparison.runs.query("measured == 7").set_index(["method", "acquisition"])[
        "fmi"
    ]
    assert len(final_scores) == 3
    expected_map = make_campaign(library, 7, method="published", kernel="rbf", seed=100).phase_map()
    assert final_scores["published", "entropy"] == pytest.approx(
        fowlkes_mallows_score(library.labels, expected_map.labels)
    )
    assert "counted them" in aml.comparison_report(comparison).verdict[-2]
    with pytest.raises(aml.AmlError, match="random acquisition"):
        aml.compare(library, acquisitions=["random"], method="published")


def test_cloud_backend_is_rejected(library):
    with pytest.raises(aml.AmlError, match="local back ends"):
        aml.compare(library, backend="ionq:qpu.forte-1")
