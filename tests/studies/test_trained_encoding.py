import json

import pytest

import aml
from aml.core.errors import InputError


def write_encoding_file(path, qubits, trained_on):
    """Write an encoding file as version 0.1.0 did."""
    fields = {"qubits": qubits, "bandwidth": 1.3, "weights": [1.0] * 6 * qubits}
    header = {"format": "aml-encoding", "version": 1}
    path.write_text(json.dumps(header | fields | {"trained_on": trained_on}))
    return path


@pytest.mark.parametrize("command", ["run", "map"])
@pytest.mark.parametrize(
    ("qubits", "source"), [(1, "features"), (2, "films, batch 2"), (25, "wide (400 of 900 rows)")]
)
def test_table_encoding_loads_but_is_rejected_for_patterns(cli, tmp_path, command, qubits, source):
    file = write_encoding_file(tmp_path / "encoding.json", qubits, f"60 rows of {source}")
    assert aml.Encoding.load(file).qubits == qubits
    status, _, errors = cli(command, "--library", "simulated", "--encoding", file)
    assert status
    assert "trained on a table of features" in errors


def test_pattern_encoding_is_accepted(tmp_path):
    file = write_encoding_file(
        tmp_path / "encoding.json", 25, "100 rows of Fe-Ga-Pd, magnetisation"
    )
    assert aml.Encoding.load(file).settings()["qubits"] == 25


def test_table_encoding_with_default_qubit_count_is_rejected(rng, tmp_path):
    problem = aml.Problem.from_arrays(rng.random((10, 25)), rng.random(10), title="films, batch 2")
    aml.train_encoding(problem).save(tmp_path / "encoding.json")
    encoding = aml.Encoding.load(tmp_path / "encoding.json")
    assert encoding.qubits == 25
    with pytest.raises(InputError, match="trained on a table"):
        encoding.settings()
