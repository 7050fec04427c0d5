from zipfile import ZipFile

import numpy as np
import pytest
from known_crystals import format_cif

from aml.core.errors import InputError
from aml.phases.candidate_fit.template import make_template
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.candidates import read_candidates

D = np.array([3.124, 2.706, 1.913])
HEIGHTS = np.array([100, 30, 50])
CU = BeamGeometry("2theta", 1.5406)


def compute_two_theta(wavelength):
    return np.degrees(2 * np.arcsin(wavelength / (2 * D)))


def write_and_read(directory, text, name="CeO2_cubic.csv"):
    (directory / name).write_text(text, encoding="utf-8")
    return read_candidates(directory)


def format_table(heading, *columns, separator=","):
    return "\n".join(
        [heading, *(separator.join(map(str, row)) for row in zip(*columns, strict=True))]
    )


@pytest.mark.parametrize(
    "text",
    [
        format_table("q (1/nm),intensity", 20 * np.pi / D, HEIGHTS),
        format_table("q_nm,I", 20 * np.pi / D, HEIGHTS),
        format_table("Q (Å⁻¹);I", 2 * np.pi / D, HEIGHTS, separator=";"),
        format_table("q_A,I", 2 * np.pi / D, HEIGHTS),
        format_table("d (Å)\tI", D, HEIGHTS, separator="\t"),
        format_table("d_nm,I", D / 10, HEIGHTS),
        format_table("d-spacing (nm),I", D / 10, HEIGHTS),
        format_table("h,k,l,d (Å),Rel. Int. [%]", [1, 2, 2], [1, 0, 2], [1, 0, 0], D, HEIGHTS),
        format_table("Intensity,d (Å)", HEIGHTS, D),
        format_table("2theta,I (std. d)", compute_two_theta(1.5406), HEIGHTS),
        format_table("# 2 theta and intensity", compute_two_theta(1.5406), HEIGHTS, separator=" "),
        format_table(
            "# d spacings from a card\nPos. [°2Th.],I", compute_two_theta(1.5406), HEIGHTS
        ),
        format_table("# wavelength: 1.78897\n2θ,I", compute_two_theta(1.78897), HEIGHTS),
    ],
    ids=lambda text: text.splitlines()[0],
)
def test_every_heading_gives_the_same_lines(tmp_path, text):
    [candidate] = write_and_read(tmp_path, text)
    template = make_template(candidate, CU, 5, 80)
    np.testing.assert_allclose(20 * np.pi / template.q, D, rtol=1e-5)
    np.testing.assert_allclose(template.areas, HEIGHTS / 100)
    assert (candidate.name, candidate.elements) == ("CeO2_cubic", {"Ce", "O"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_table("q,I", D, HEIGHTS), "headed"),
        (format_table("d (pm),I", 100 * D, HEIGHTS), "headed"),
        (format_table("2theta (rad),I", D / 10, HEIGHTS), "headed"),
        (format_table("d,F,M", D, HEIGHTS, HEIGHTS), "headed intensity"),
        (format_table("d,I", -D, HEIGHTS), "above zero"),
        (format_table("d,I", ["n/a", *D[1:]], HEIGHTS), "Line 2"),
    ],
)
def test_ambiguous_stick_file_error_names_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        write_and_read(tmp_path, text)


def test_sticks_against_2theta_need_a_wavelength(tmp_path):
    [candidate] = write_and_read(
        tmp_path, format_table("2theta,I", compute_two_theta(1.5406), HEIGHTS)
    )
    with pytest.raises(InputError, match="wavelength"):
        make_template(candidate, BeamGeometry("q_nm", None), 5, 80)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "not a CIF",
        format_cif("iron").replace("I m -3 m", "Z z"),
        format_cif("iron").replace("_cell_length_a 2.87", "_cell_length_a 4"),
        format_cif("iron").replace("Fe1 Fe", "Qq1 Qq"),
        format_cif("iron").replace("Fe 0 0 0", "Fe ? 0 0"),
        format_cif("iron") + format_cif("nickel"),
    ],
    ids=["empty", "prose", "group", "cell", "element", "position", "two"],
)
def test_invalid_cif_is_skipped_with_reason(tmp_path, text):
    (tmp_path / "good.cif").write_text(format_cif("rutile"))
    candidates = write_and_read(tmp_path, text, "bad.cif")
    assert [(c.name, c.elements) for c in candidates] == [("good", {"Ti", "O"})]
    assert [note.split(":")[0] for note in candidates.passed_over] == ["Passed over bad.cif"]


def test_cif_with_bom_and_crlf_is_read(tmp_path):
    text = "# Ångström\n" + format_cif("iron")
    (tmp_path / "iron.CIF").write_text(text, encoding="utf-8-sig", newline="\r\n")
    [iron] = read_candidates(tmp_path)
    template = make_template(iron, CU, 5, 65)
    order = np.argsort(template.q)
    np.testing.assert_allclose(20 * np.pi / template.q[order], 2.87 / np.sqrt([2, 4, 6, 8]))
    assert template.areas[order[0]] == 1


def test_missing_or_empty_directory_raises(tmp_path):
    with pytest.raises(InputError, match="no directory"):
        read_candidates(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no CIF or stick file"):
        read_candidates(tmp_path)


def test_zips_and_loose_files_are_all_read(tmp_path):
    for name in ("iron", "nickel"):
        with ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr(f"cifs/{name}.cif", format_cif(name))
            archive.writestr("cifs/rutile.cif", format_cif("rutile"))
    (tmp_path / "corrupt.zip").write_bytes(b"PK")
    candidates = write_and_read(tmp_path, format_table("d,I", D, HEIGHTS))
    assert {c.name for c in candidates} == {"iron", "nickel", "rutile", "CeO2_cubic"}
    assert [note.split(":")[0] for note in candidates.passed_over] == ["Passed over corrupt.zip"]
    assert [c.name for c in read_candidates(tmp_path / "iron.zip")] == ["iron", "rutile"]
