"""`aml identify`, on scans whose peak positions are computed here from Bragg's law."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aml.core.library import Pattern
from aml.readers import scans

AXIS = np.linspace(35, 100, 1300)
# The cell length in Å, the space group, and h² + k² + l² and the height of each powder line.
METALS = {
    "Fe": (2.8665, "I m -3 m", {2: 1.0, 4: 0.13, 6: 0.22, 8: 0.07}),
    "Ni": (3.524, "F m -3 m", {3: 1.0, 4: 0.45, 8: 0.21, 11: 0.22, 12: 0.07}),
}
CIF_TEMPLATE = """data_{0}
_cell_length_a {1}
_cell_length_b {1}
_cell_length_c {1}
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M '{2}'
loop_
_atom_site_label
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
{0} 0 0 0
"""
IDENTIFY_ARGUMENTS = ("identify", "--candidates", "cifs", "--wavelength", "1.5406", "--out", "out")


def simulate_counts(iron_fraction):
    signal = np.full(len(AXIS), 100.0)
    for fraction, (cell_length, _, lines) in zip(
        (iron_fraction, 1 - iron_fraction), METALS.values(), strict=True
    ):
        for hkl_squared, height in lines.items():
            angle = 2 * np.degrees(np.arcsin(1.5406 * np.sqrt(hkl_squared) / (2 * cell_length)))
            signal += 9000 * fraction * height * np.exp(-(((AXIS - angle) / 0.12) ** 2))
    return np.random.default_rng(0).poisson(signal).astype(float)


def write_scan(path, iron_fraction):
    Path(path).parent.mkdir(exist_ok=True)
    np.savetxt(
        path, np.column_stack([AXIS, simulate_counts(iron_fraction)]), header="2theta counts"
    )


@pytest.fixture(autouse=True)
def cifs(cli):
    Path("cifs").mkdir()
    for name, (cell_length, group, _) in METALS.items():
        Path("cifs", f"{name}.cif").write_text(CIF_TEMPLATE.format(name, cell_length, group))


@pytest.mark.slow
def test_scan_rows_follow_argument_order(cli):
    write_scan("z/scan.xy", 0.7)
    write_scan("a/scan.xy", 0.0)
    Path("cifs/broken.cif").write_text("no structure")
    status, output, _ = cli(*IDENTIFY_ARGUMENTS, "z/scan.xy", "a/scan.xy")
    assert status == 0 and "broken.cif" in output and "by mass" in output
    table = pd.read_csv("out/fractions.csv", index_col="scan")
    assert [Path(name).parent.name for name in table.index] == ["z", "a"]
    assert table[["Fe", "Ni"]].values == pytest.approx(np.array([[0.7, 0.3], [0, 1]]), abs=0.04)
    weights = pd.read_csv("out/weight_fractions.csv", index_col="scan")
    assert weights.sum(axis=1).tolist() == pytest.approx([1, 1])
    for row in pd.read_csv("out/lattices.csv").itertuples():
        assert row.a == pytest.approx(METALS[row.phase][0], rel=1e-3)
    assert len([*Path("out").glob("fit_*.png")]) == 2


@pytest.mark.slow
def test_library_report_includes_phase_fields(cli):
    iron_fraction = np.array([1, 1, 0.7, 0.3, 0, 0])
    pd.DataFrame({"id": [*"ABCDEF"], "Fe": iron_fraction, "Ni": 1 - iron_fraction}).to_csv(
        "sites.csv", index=False
    )
    for name, fraction in zip("ABCDEF", iron_fraction, strict=True):
        write_scan(f"scans/{name}.xy", fraction)
    assert cli(*IDENTIFY_ARGUMENTS, "--compositions", "sites.csv", "--patterns", "scans")[0] == 0
    table = pd.read_csv("out/fractions.csv")
    assert table["Fe"].tolist() == pytest.approx(table["site_Fe"], abs=0.04)
    assert pd.read_csv("out/fields.csv")["phases"].tolist() == [1, 1, 2, 2, 1, 1]
    assert len(json.loads(Path("out/summary.json").read_text())["fields"]) == 3
    assert Path("out/phase_diagram.png").exists()


@pytest.mark.slow
def test_multi_scan_file_is_fitted_and_substrate_is_excluded(cli, monkeypatch):
    file_scans = [
        scans.Scan(Pattern(AXIS, simulate_counts(x), "2theta", 1.5406), None, None)
        for x in (0.3, 0.6)
    ]
    monkeypatch.setattr(scans, "read_scans", lambda *_, **__: file_scans)
    status, output, _ = cli(*IDENTIFY_ARGUMENTS, "map.ras", "--substrate", "Ni")
    assert status == 0 and "the substrate" in output
    table = pd.read_csv("out/fractions.csv")
    assert table["scan"].tolist() == ["map.ras #1", "map.ras #2"] and "Ni" not in table


@pytest.mark.slow
def test_forbidden_phase_is_reported_as_unidentified(cli):
    write_scan("a.xy", 0.5)
    status, output, _ = cli(*IDENTIFY_ARGUMENTS, "a.xy", "--forbid", "Ni")
    assert status == 0 and "Unidentified peaks" in output
    assert [*pd.read_csv("out/fractions.csv")] == ["scan", "Fe", "unidentified"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["a.xy", "--library", "simulated"], "not both"),
        (["a.xy", "--force", "Fe"], "--candidates"),
        (["a.xy", "--candidates", "cifs", "--wavelength", "Cu", "--force", "Zr"], "Zr"),
        (["a.xy", "--candidates", "cifs"], "wavelength"),
        (["a.xy", "--candidates", "nowhere"], "nowhere"),
        (["missing.xy"], "missing.xy"),
        (["cifs"], "is a directory"),
    ],
)
def test_invalid_arguments_report_the_cause(cli, arguments, expected_message):
    write_scan("a.xy", 0.5)
    status, _, errors = cli("identify", *arguments)
    assert status == 1 and expected_message in errors
