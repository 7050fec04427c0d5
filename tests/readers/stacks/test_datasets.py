import h5py
import numpy as np
import pytest
from scipy.io import savemat

import aml
from aml.core import limits
from aml.core.errors import InputError, TooLargeError
from aml.readers.stacks.datasets import read_stack

AXIS = np.linspace(1, 4, 7)
PATTERNS = np.random.default_rng(0).integers(1, 99, (6, 7)).astype(float)
X, Y = np.tile([0.0, 2, 4], 2), np.repeat([0.0, 3], 3)
IDS = [f"P{n}" for n in range(6)]
REVERSED_SITE_TABLE = "id,x,y\n" + "".join(f"{IDS[n]},{X[n]},{Y[n]}\n" for n in range(5, -1, -1))


def save_arrays(path, **arrays):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    elif path.suffix == ".mat":
        savemat(path, {"wafer": arrays} if path.stem == "struct" else arrays)
    else:
        with h5py.File(path, "w") as file:
            for name, value in arrays.items():
                file[f"entry/data/{name}"] = value
    return path


@pytest.fixture(params=["a.npz", "a.mat", "struct.mat", "a.h5"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize(
    ("arrays", "matched_by"),
    [
        ({"intensity": PATTERNS, "ids": IDS, "sigma": PATTERNS / 9}, "id"),
        ({"XRD": PATTERNS.T, "stage_x": X, "stage_y": Y}, "position"),
        ({"I": PATTERNS, "positions": np.column_stack([X, Y])}, "position"),
        ({"counts": PATTERNS.reshape(2, 3, 7), "x": X[:3], "y": Y[::3]}, "position"),
    ],
)
def test_stack_provides_axis_wavelength_and_sites(path, write, arrays, matched_by):
    save_arrays(path, q=AXIS, q_unit="1/nm", wavelength=0.4066, **arrays)
    library = aml.read_library(write("sites.csv", REVERSED_SITE_TABLE), path)
    assert (library.unit, library.wavelength, library.matched_by) == ("q_nm", 0.4066, matched_by)
    np.testing.assert_array_equal(library.axis, AXIS)
    np.testing.assert_array_equal(library.patterns, PATTERNS[::-1])


def test_nexus_attributes_name_the_signal_and_the_units(tmp_path):
    arrays = {"raw": PATTERNS + 1, "net": PATTERNS, "x": X, "y": Y}
    path = save_arrays(tmp_path / "a.nxs", two_theta=np.radians(AXIS), wavelength=0.1, **arrays)
    with h5py.File(path, "a") as file:
        file["entry/data"].attrs["signal"] = "net"
        file["entry/data/two_theta"].attrs["units"] = "rad"
        file["entry/data/wavelength"].attrs["units"] = "nm"
        file["entry/link"] = h5py.SoftLink("/nowhere")
    library = aml.read_library(None, path)
    assert (library.unit, library.wavelength) == ("2theta", 1.0)
    np.testing.assert_allclose(np.vstack([library.axis, library.patterns]), [AXIS, *PATTERNS])
    assert "entry/data/raw" in " ".join(library.notes)


@pytest.mark.parametrize("layout", ["row", "column", "beside", "none"])
def test_npy_axis_is_embedded_adjacent_or_reported_missing(write, layout):
    table, stack = write("sites.csv", REVERSED_SITE_TABLE), np.vstack([AXIS, PATTERNS])
    arrays = {"row": stack[:, :6], "column": stack[:, :6].T}
    np.save(path := table.with_name("xrd.npy"), arrays.get(layout, PATTERNS[:, :6]))
    if layout == "beside":
        np.save(table.with_name("Q.npy"), AXIS[:6])
    library = aml.read_library(table, path)
    np.testing.assert_array_equal(library.patterns, PATTERNS[:, :6])
    assert library.axis[1] == (2 if layout == "none" else 1.5)
    assert ("no axis" in " ".join(library.notes)) == (layout == "none")


def test_ambiguous_signal_is_refused(path):
    with pytest.raises(InputError, match="could be the patterns"):
        aml.read_library(None, save_arrays(path, q=AXIS, before=PATTERNS, after=PATTERNS + 1))


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"q": AXIS}]), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        aml.read_library(None, tmp_path / "a.npy")


def test_stack_size_is_checked_before_loading(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (10**6, 10**6), "f8", chunks=(10, 10))
    with pytest.raises(TooLargeError, match=f"{limits.MAX_LIBRARY_VALUES:,}"):
        aml.read_library(None, tmp_path / "a.h5")


def test_corrupt_stack_error_names_file(path):
    path.write_bytes(save_arrays(path, q=AXIS, intensity=PATTERNS).read_bytes()[:200])
    with pytest.raises(InputError, match=path.name):
        aml.read_library(None, path)


def write_nxdata(path, axes, signal=PATTERNS, group_name="entry/data", **datasets):
    """Append an NXdata group. Each of `datasets` is (values, units)."""
    with h5py.File(path, "a") as file:
        group = file.create_group(group_name)
        group.attrs.update(NX_class="NXdata", signal="net", axes=axes)
        group["net"] = signal
        for name, (values, units) in datasets.items():
            group[name] = values
            group[name].attrs["units"] = units
    return path


@pytest.mark.parametrize(
    ("declared", "datasets", "unit"),
    [
        ("two_theta", {"theta": (AXIS / 2, "deg"), "two_theta": (AXIS, "deg")}, "2theta"),
        ("theta", {"theta": (AXIS / 2, "deg"), "two_theta": (AXIS, "deg")}, "2theta"),
        ("two_theta", {"q": (9 * AXIS, "1/nm"), "two_theta": (AXIS, "degrees")}, "2theta"),
        ("pixel", {"pixel": (np.arange(7), ""), "tth": (AXIS, "")}, "2theta"),
        ("two_theta", {"two_theta": (np.linspace(0.75, 4.25, 8), "deg")}, "2theta"),
        ("polar_angle", {"polar_angle": (np.radians(AXIS), "rad")}, "2theta"),
        ("delta", {"delta": (1000 * np.radians(AXIS), "mrad")}, "2theta"),
        ("Q", {"Q": (AXIS, "1/angstrom"), "angle": (9 * AXIS, "deg")}, "q_A"),
        ("Q", {"Q": (AXIS, "nm⁻¹")}, "q_nm"),
        ("Q", {"Q": (1e10 * AXIS, "1/m")}, "q_A"),
    ],
)
def test_nexus_axis_follows_axes_and_units(tmp_path, declared, datasets, unit):
    scans, _ = read_stack(write_nxdata(tmp_path / "a.nxs", [".", declared], **datasets), None)
    np.testing.assert_allclose(scans[0].pattern.axis, AXIS)
    assert scans[0].pattern.unit == unit


@pytest.mark.parametrize(("name", "unit"), [("theta", "deg"), ("omega", "deg"), ("energy", "keV")])
def test_axis_of_another_quantity_is_refused(tmp_path, name, unit):
    with pytest.raises(InputError, match=f"{name}.*not 2θ, q or d"):
        read_stack(write_nxdata(tmp_path / "a.nxs", [".", name], **{name: (AXIS, unit)}), None)


def test_nexus_axes_orient_a_square_signal(tmp_path):
    square = PATTERNS[:, :6]
    path = write_nxdata(tmp_path / "a.nxs", ["tth", "."], square.T, tth=(AXIS[:6], "deg"))
    np.testing.assert_array_equal([s.pattern.intensity for s in read_stack(path, 6)[0]], square)


def test_nexus_default_selects_the_signal(tmp_path):
    path = tmp_path / "a.nxs"
    for index, name in enumerate(["first/data", "second/raw", "second/reduced"]):
        write_nxdata(path, [".", "tth"], PATTERNS + index, name, tth=(AXIS + index, "deg"))
    with h5py.File(path, "a") as file:
        file.attrs["default"], file["second"].attrs["default"] = "second", "reduced"
    pattern = read_stack(path, None)[0][0].pattern
    np.testing.assert_array_equal([pattern.axis, pattern.intensity], [AXIS + 2, PATTERNS[0] + 2])


@pytest.mark.parametrize(
    ("datasets", "expected"),
    [
        ({"wavelength": (0.071, "nanometer")}, 0.71),
        ({"incident_wavelength": ([7.1e-5] * 6, "µm"), "a_wavelength_spread": (0.1, "nm")}, 0.71),
        ({"energy": (17.479, "keV")}, 0.7093),
        ({"incident_energy": (8047.8, "eV")}, 1.5406),
        ({"energy": (6.0, "GeV")}, None),
    ],
)
def test_wavelength_follows_units(tmp_path, datasets, expected):
    path = write_nxdata(tmp_path / "a.nxs", [".", "tth"], tth=(AXIS, "deg"), **datasets)
    assert read_stack(path, None)[0][0].pattern.wavelength == pytest.approx(expected, abs=1e-4)
