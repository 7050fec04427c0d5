"""CIFs of crystals with known cells, and their scans, simulated independently of `aml`."""

import runpy
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import aml

SHARED = Path(__file__).parents[2] / "shared"
# Space group, a, c, γ and atoms.
CRYSTALS = {
    "ceria": ("F m -3 m", 5.41, 5.41, 90, ["Ce 0 0 0", "O 0.25 0.25 0.25"]),
    "bunsenite": ("F m -3 m", 4.18, 4.18, 90, ["Ni 0 0 0", "O 0.5 0 0"]),
    "nickel": ("F m -3 m", 3.524, 3.524, 90, ["Ni 0 0 0"]),
    "iron": ("I m -3 m", 2.87, 2.87, 90, ["Fe 0 0 0"]),
    "rutile": ("P 42/m n m", 4.59, 2.96, 90, ["Ti 0 0 0", "O 0.305 0.305 0"]),
    "cobalt": ("P 63/m m c", 2.51, 4.07, 120, ["Co 0.333333 0.666667 0.25"]),
}
SYSTEMS = {"cubic": "ceria", "tetragonal": "rutile", "hexagonal": "cobalt"}
TERNARY = ("ceria", "rutile", "cobalt")
AXIS = np.arange(20, 90, 0.04)


@cache
def _load_reference_simulator():
    return SimpleNamespace(**runpy.run_path(SHARED / "cases/hard_libraries.py"))


def format_cif(name):
    group, a, c, gamma, atoms = CRYSTALS[name]
    cell = {"length_a": a, "length_b": a, "length_c": c}
    cell |= {"angle_alpha": 90, "angle_beta": 90, "angle_gamma": gamma}
    columns = ("label", "type_symbol", "fract_x", "fract_y", "fract_z")
    lines = [
        f"data_{name}",
        f"_symmetry_space_group_name_H-M '{group}'",
        *(f"_cell_{key} {value}" for key, value in cell.items()),
        "loop_",
        *(f"_atom_site_{column}" for column in columns),
        *(f"{atom.split()[0]}1 {atom}" for atom in atoms),
    ]
    return "\n".join(lines) + "\n"


def make_candidates(*names):
    with tempfile.TemporaryDirectory() as directory:
        for name in names or CRYSTALS:
            Path(directory, f"{name}.cif").write_text(format_cif(name))
        return aml.read_candidates(directory)


def compute_cell(name, strain_a=0.0, strain_c=None):
    """Return the strained edges a, b and c in Å. A cubic cell ignores `strain_c`."""
    _, a, c, *_ = CRYSTALS[name]
    strain_c = strain_a if strain_c is None or a == c else strain_c
    return np.array([a, a, c]) * (1 + np.array([strain_a, strain_a, strain_c]))


@cache
def compute_reflections(name, *strains):
    """Return the d spacings and intensities of the reflections."""
    simulator, (a, _, c) = _load_reference_simulator(), compute_cell(name, *strains)
    cubic = {"ceria": simulator.fluorite, "bunsenite": simulator.rocksalt, "nickel": simulator.fcc}
    if name in ("rutile", "cobalt"):
        return simulator.reflections(
            (simulator.rutile if name == "rutile" else simulator.hcp)(a, c)
        )
    return simulator.reflections(cubic.get(name, simulator.bcc)(a))


def compute_profile(name, *strains, axis=AXIS, fwhm=0.2, height=0.0):
    """Compute the noiseless Cu Kα₁/Kα₂ profile. `height` is the sample displacement in mm."""
    return _load_reference_simulator().profile(
        axis, *compute_reflections(name, *strains), fwhm, True, height
    )


def simulate_counts(signal, rng):
    background = 50 + 100 * np.exp(-np.linspace(0, 3, signal.shape[-1]))
    return rng.poisson(2000 * signal + background).astype(float)


def simulate_scan(signal, rng, axis=AXIS):
    return aml.Pattern(axis, simulate_counts(signal, rng), "2theta", 1.5406)


def make_library(signals, rng, axis=AXIS):
    """Build a one-dimensional library with one site per signal."""
    sites = aml.Sites(np.linspace(0, 1, len(signals))[:, None], ("x",))
    patterns = simulate_counts(np.array(signals), rng)
    return aml.Library("made", sites, axis, patterns, unit="2theta", wavelength=1.5406)


def make_ternary_library(site_count):
    """Put one phase of `TERNARY` at each corner. Fractions and strains vary with composition."""
    rng = np.random.default_rng(0)
    compositions = rng.dirichlet([1, 1, 1], site_count)
    fractions, strains = (
        (compositions - 0.25).clip(0),
        (0.01 * (compositions[:, 0] - compositions[:, 1])).round(4),
    )
    cached_profile = cache(compute_profile)
    signals = [
        row @ [cached_profile(n, s) for n in TERNARY]
        for row, s in zip(fractions, strains, strict=True)
    ]
    return replace(make_library(signals, rng), sites=aml.Sites(compositions, ("Ce", "Ti", "Co")))


def measure_cell_errors(
    name, scan_count, *, as_library, largest=0.004, height=0.0, axis=AXIS, fwhm=0.2
):
    """Return relative errors and z-scores of a and c, and the count of scans with false phases."""
    rng = np.random.default_rng(0)
    strains = np.linspace(-largest, largest, scan_count)[:, None] + [0, 0.002]
    signals = [
        compute_profile(name, *pair, axis=axis, fwhm=fwhm, height=height) for pair in strains
    ]
    scans = (
        make_library(signals, rng, axis)
        if as_library
        else [simulate_scan(s, rng, axis) for s in signals]
    )
    identification = aml.identify(scans, make_candidates())
    [phase] = [phase for phase in identification.phases if phase.name == name]
    true_cells = np.array([compute_cell(name, *pair) for pair in strains])
    errors = (phase.cells - true_cells)[:, [0, 2]]
    false_phase_count = sum(field != (name,) for field in identification.fields)
    return errors / true_cells[:, [0, 2]], errors / phase.cell_errors[:, [0, 2]], false_phase_count
