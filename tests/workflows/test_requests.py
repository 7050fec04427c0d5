from pathlib import Path

import pytest

from aml.core.errors import InputError
from aml.datasets.source import Source
from aml.store.plan import Plan
from aml.workflows.requests import (
    IdentifyRequest,
    MapRequest,
    PlanRequest,
    RunRequest,
    SettingOverrides,
)

SIMULATED = Source("simulated")


@pytest.mark.parametrize(
    ("request_type", "fields", "expected_parameters"),
    [
        (MapRequest, {"source": Source(compositions="sites.csv")}, ["patterns"]),
        (MapRequest, {"source": Source("simulated", patterns="scans")}, ["library"]),
        (MapRequest, {"output_directory": Path("run")}, ["out"]),
        (IdentifyRequest, {"output_directory": Path("run")}, ["out"]),
        (IdentifyRequest, {"force": ("Fe",)}, ["force", "forbid", "substrate", "candidates"]),
        (RunRequest, {"source": Source(compositions="sites.csv")}, ["patterns", "watch"]),
        (RunRequest, {"source": Source(watch="scans")}, ["watch", "compositions"]),
        (RunRequest, {"max_hours": float("nan")}, ["max_hours"]),
        (RunRequest, {"plan": Plan(settle=0)}, ["settle"]),
        (RunRequest, {"resume": True, "plan": Plan(prior="prior.csv")}, ["prior"]),
        (RunRequest, {"resume": True}, ["out"]),
        (PlanRequest, {}, ["budget", "hours"]),
    ],
)
def test_invalid_request_names_its_parameters(
    tmp_path, monkeypatch, request_type, fields, expected_parameters
):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    Path("run/run.sqlite").touch()
    with pytest.raises(InputError) as error:
        request_type(**{"source": SIMULATED} | fields)
    assert [parameter.name for parameter in error.value.parameters] == expected_parameters


def test_overrides_are_an_immutable_copy_without_missing_values():
    values = {"kernel": "rbf", "seed": None}
    overrides = SettingOverrides(values)
    values["kernel"] = "cosine"
    assert overrides.to_keywords() == {"kernel": "rbf"}
    with pytest.raises(TypeError):
        overrides.values["kernel"] = "cosine"


def test_partial_objective_is_valid_only_for_a_resumed_run(tmp_path):
    overrides = SettingOverrides({"within": "site 3"})
    request = RunRequest(
        source=Source(), overrides=overrides, resume=True, output_directory=tmp_path
    )
    assert (request.source, request.overrides.to_keywords()) == (Source(), {"within": "site 3"})
    with pytest.raises(InputError, match="maximise"):
        RunRequest(source=SIMULATED, overrides=overrides)
