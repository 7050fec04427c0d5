from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aml
from aml.core.errors import InputError
from aml.reports.studies.descriptions import describe_problem
from aml.studies.kernel_comparison import KernelSetting

ROW_COUNT = 40


@pytest.fixture
def read_problem(tmp_path, rng):
    """Return a function that reads a table with the features a and b, followed by `columns`."""

    def read_columns(columns, target=None, **options):
        row_count = len(next(iter(columns.values())))
        table = pd.DataFrame({"a": rng.random(row_count), "b": rng.random(row_count)} | columns)
        table.to_csv(tmp_path / "table.csv", index=False)
        return aml.Problem.from_table(tmp_path / "table.csv", target, **options)

    return read_columns


def get_description(problem):
    return " ".join(describe_problem(problem))


def test_target_is_resolved_by_column_name(read_problem, rng):
    values_10k, values_300k = rng.random((2, ROW_COUNT))
    columns = {"Ms (10 K)": values_10k, "Ms (300 K)": values_300k}
    problem = read_problem(columns, "ms (300K)")
    np.testing.assert_allclose(problem.y, values_300k)
    assert (problem.target, problem.features) == ("Ms (300 K)", ("a", "b", "Ms (10 K)"))
    with pytest.raises(InputError, match=r"may be 'Ms \(10 K\)' or 'Ms \(300 K\)'"):
        read_problem(columns, "Ms")
    with pytest.raises(InputError, match=r"no column 'Ms \(77 K\)'"):
        read_problem(columns, "Ms (77 K)")


@pytest.mark.parametrize(
    "last_column",
    [
        {"operator": ["AB", "CD"] * 20},
        {"Notes": ["cracked", "", "", "redo"] * 10},
        {"what we saw": [f"film number {n} was dull" for n in range(ROW_COUNT)]},
        {"sample id": range(ROW_COUNT)},
    ],
)
def test_metadata_column_is_never_default_target(read_problem, rng, last_column):
    problem = read_problem({"hardness": rng.random(ROW_COUNT)} | last_column)
    assert (problem.target, list(problem.left_out)) == ("hardness", [*last_column])
    assert "No target was named, so hardness was taken" in get_description(problem)


def test_class_indices_are_not_regression_target_or_feature(read_problem, rng):
    phase = {"phase": np.arange(ROW_COUNT) % 12}
    assert read_problem(phase).has_classes
    with pytest.raises(InputError, match="Name the numeric column"):
        read_problem(phase, numeric=True)
    with pytest.raises(InputError, match="phase holds classes"):
        read_problem(phase, "phase", numeric=True)
    assert not read_problem(phase, "phase", has_classes=False, numeric=True).has_classes
    problem = read_problem(phase | {"hardness": rng.random(ROW_COUNT)}, numeric=True)
    assert (problem.target, problem.features) == ("hardness", ("a", "b"))


def test_every_column_is_used_or_reported_with_reason(read_problem, rng):
    iron_percent = np.linspace(20, 60, ROW_COUNT).round(2)
    problem = read_problem(
        {
            "Fe": [f"{value} at%" for value in iron_percent],
            "position": rng.random(ROW_COUNT),
            "spot": range(ROW_COUNT),
            "half": [1.5, None, 2.5, None] * 10,
            "thickness": [None, *rng.random(ROW_COUNT - 1)],
            "colour": ["red", "blue"] * 20,
            "power": [50] * ROW_COUNT,
            "y": [*rng.random(ROW_COUNT - 1), None],
        },
        "y",
    )
    assert problem.features == ("a", "b", "Fe (at%)", "position", "thickness")
    np.testing.assert_allclose(problem.x[:, 2], np.linspace(0, 1, ROW_COUNT - 2), atol=1e-3)
    assert problem.rows["line"].tolist() == list(range(3, ROW_COUNT + 1))
    for expected_text in (
        "spot: headed as ids",
        "half: no number in 19 of 39 rows",
        "colour: not numbers",
        "power: the same in every row",
        "line 2 of table.csv: there is no number for thickness",
        "line 41 of table.csv: y has no value",
    ):
        assert expected_text in get_description(problem)


def test_sampling_preserves_row_indices_and_ids(read_problem):
    numbers = np.arange(1000)
    problem = read_problem({"id": [f"S{n}" for n in numbers], "y": numbers + 0.5})
    grids = {"rbf": [KernelSetting(aml.RBF(), problem.x)]}
    report = aml.contest_report(aml.head_to_head(problem, grids, test_rows=300))
    table = report.tables["predictions"]
    assert (table["target"] == table["row"] + 0.5).all()
    assert (table["id"] == "S" + table["row"].astype(str)).all()
    assert (table["line"] == table["row"] + 2).all()
    assert "a random sample of 400 of the 1,000 rows" in " ".join(report.verdict)


def test_classes_may_mix_numbers_and_strings(read_problem):
    problem = read_problem({"kind": ["1", "2", "mixed", "Mixed.", "none"] * 8})
    assert (problem.has_classes, set(problem.y)) == (True, {"1", "2", "mixed", "none"})
    assert "taken as 4 classes (1, 2, mixed, none)" in get_description(problem)


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize(
    "last_column", [{"phase": ["bcc", "fcc"] * 20}, {"Hc": np.arange(ROW_COUNT) / 7}]
)
def test_numeric_headers_are_feature_names(tmp_path, rng, has_ids, last_column):
    table = pd.DataFrame(x := rng.random((ROW_COUNT, 120)), columns=np.arange(300, 420) / 10)
    table.assign(**last_column).to_csv(tmp_path / "scans.csv", index=has_ids)
    problem = aml.Problem.from_table(tmp_path / "scans.csv")
    assert (problem.target, problem.features[:2]) == (*last_column, ("30.0", "30.1"))
    np.testing.assert_allclose(problem.x, x)


def test_table_without_header_is_rejected(tmp_path, rng):
    table = pd.DataFrame(rng.random((ROW_COUNT, 3))).assign(kind=["hard", "soft"] * 20)
    table.to_csv(tmp_path / "bare.csv", index=False, header=False)
    with pytest.raises(InputError, match="needs a first row that names"):
        aml.Problem.from_table(tmp_path / "bare.csv")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([2.5] * ROW_COUNT, "y, is constant: it is 2.5"),
        ([1.5, 2.5, 3.5], "at least 10 rows, and only 3"),
        ([*np.arange(ROW_COUNT) / 7, "oops"], "Line 42 of table.csv has 'oops' for the target"),
        ([f"note {n}" for n in range(ROW_COUNT)], "too many classes"),
        ([None] * ROW_COUNT, "y, has no values"),
    ],
)
def test_invalid_target_error_names_cause(read_problem, values, message):
    with pytest.raises(InputError, match=message):
        read_problem({"y": values}, "y")


def test_small_range_feature_is_rescaled(rng):
    problem = aml.Problem.from_arrays(rng.random((ROW_COUNT, 2)) * [1, 1e-7], rng.random(ROW_COUNT))
    assert np.ptp(problem.x, axis=0) == pytest.approx([1, 1])


def test_library_property_is_resolved_and_missing_values_are_dropped(library):
    values_300k = np.where(np.arange(120) % 4, np.arange(120.0), np.nan)
    library = replace(
        library, properties={"Ms (10 K)": np.arange(120.0), "Ms (300 K)": values_300k}
    )
    problem = aml.Problem.from_library(library, "ms (300 k)")
    assert (
        problem.y.tolist()
        == problem.rows["row"].tolist()
        == values_300k[np.isfinite(values_300k)].tolist()
    )
    assert "Left out 30 of the 120 sites: they have no Ms (300 K)" in get_description(problem)
    with pytest.raises(InputError, match="are classes"):
        aml.Problem.from_library(library, "phase", numeric=True)


@pytest.mark.parametrize(("columns", "qubits"), [(1, 2), (4, 4), (7, 7), (40, 25), (200, 50)])
def test_peters_map_scales_with_columns_and_repeats_them_equally(rng, columns, qubits):
    problem = aml.Problem.from_arrays(rng.random((ROW_COUNT, columns)), rng.random(ROW_COUNT))
    circuit = problem.create_feature_map("peters")
    repeat_counts = (problem.build_inputs(circuit)[0] == problem.x[0][:, None]).sum(axis=1)
    assert (circuit.qubits, set(repeat_counts)) == (qubits, {4 * qubits // columns})
