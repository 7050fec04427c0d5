"""Loaders of the public libraries, by name."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from aml.core.arrays import check_choice
from aml.core.errors import DataUnavailableError
from aml.core.library import Library, Sites
from aml.datasets.downloads import DATA_DIRECTORY, fetch_file, load_registry


def _load_fe_ga_pd() -> Library:
    get_path = partial(fetch_file, "fe-ga-pd")
    matrix = np.loadtxt(get_path("FeGaPd_XRD.txt"), delimiter=",")
    labels = np.loadtxt(
        DATA_DIRECTORY / "fe-ga-pd-phase-labels.csv", int, delimiter=",", skiprows=1
    )
    # Of the two columns of SQUID voltages, the second has its saturated values smoothed.
    magnetisation = np.loadtxt(get_path("FeGaPd_Mag.txt"), delimiter=",")[:, 1]
    return Library(
        "Fe-Ga-Pd",
        Sites(np.loadtxt(get_path("FeGaPd_CMP.txt"), skiprows=1), ("Fe", "Ga", "Pd")),
        matrix[0],
        matrix[1:],
        labels[:, 1],
        unit="2theta",
        credit=load_registry()["fe-ga-pd"]["credit"],
        properties={"magnetisation": magnetisation},
    )


def _load_fe_co_ni() -> Library:
    from scipy.io import loadmat

    variables = loadmat(
        fetch_file("fe-co-ni", "FeCoNi_benchmark_dataset_220501a.mat"), squeeze_me=True
    )
    return Library(
        "Fe-Co-Ni",
        # The file has no column names. Sites rich in the second column show bcc Fe (110) at 44.6°,
        # and with this column order the coercivity minimum extends to permalloy.
        Sites(variables["C"] / 100, ("Co", "Fe", "Ni")),
        variables["TTH"].astype(float),
        np.ascontiguousarray(variables["XRD"], dtype=float),
        unit="2theta",
        credit=load_registry()["fe-co-ni"]["credit"],
        properties={"coercivity": variables["Coer"], "kerr": variables["Kerr"]},
    )


def _load_drnets_library(name: str, fractions_stem: str) -> Library:
    """Load a library named after its elements. A site's label is its largest fraction's index."""
    compositions, axis, patterns, fractions = (
        np.load(fetch_file(name.lower(), f"{stem}.npy")).astype(float)
        for stem in ("composition", "Q", "XRD", fractions_stem)
    )
    return Library(
        name,
        Sites(compositions, tuple(name.split("-"))),
        axis,
        patterns,
        fractions.argmax(axis=1),
        unit="q_nm",
        credit=load_registry()[name.lower()]["credit"],
    )


def _load_al_li_fe() -> Library:
    # These are fractions of the signal. The phase with the largest weight fraction is often
    # another.
    return replace(_load_drnets_library("Al-Li-Fe", "normalized_weights_sol"), origin="synthetic")


def _load_bi_cu_v() -> Library:
    return replace(_load_drnets_library("Bi-Cu-V", "weights_sol"), solved_by="DRNets")


def _load_ge_sb_te() -> Library:
    get_path = partial(fetch_file, "ge-sb-te")
    matrix = np.loadtxt(
        get_path("GeSbTe_XRD_MetaStable_Background subtracted and with normalization.txt")
    )
    compositions = np.loadtxt(get_path("CombiView_Format_GeSbTe_Composition.txt"), skiprows=1)
    coordinates = np.loadtxt(get_path("XY_Coordinates_177.txt"), skiprows=1)
    return Library(
        "Ge-Sb-Te",
        Sites(compositions, ("Ge", "Te", "Sb"), coordinates=coordinates),
        matrix[0],
        matrix[1:],
        # The file declares no unit. Read as 2θ, its rock-salt lines have the expected sin θ ratios.
        unit="2theta",
        credit=load_registry()["ge-sb-te"]["credit"],
    )


def _load_simulated() -> Library:
    from aml.simulation.random_peaks import simulate_library

    return simulate_library()


LIBRARY_LOADERS: dict[str, Callable[[], Library]] = {
    "fe-ga-pd": _load_fe_ga_pd,
    "fe-co-ni": _load_fe_co_ni,
    "al-li-fe": _load_al_li_fe,
    "bi-cu-v": _load_bi_cu_v,
    "ge-sb-te": _load_ge_sb_te,
    "simulated": _load_simulated,
}


def get_default_library_name() -> str:
    """Return "fe-ga-pd" if its data is available, and otherwise "simulated"."""
    try:
        _load_fe_ga_pd()
    except DataUnavailableError as error:
        logging.getLogger(__name__).warning("Using the simulated library. %s", error)
        return "simulated"
    return "fe-ga-pd"


def load_library(name: str | None = None) -> Library:
    """Load a public library. Only the default, `name=None`, falls back to the simulated one."""
    library_name = get_default_library_name() if name is None else str(name).lower()
    return LIBRARY_LOADERS[check_choice(library_name, "library", LIBRARY_LOADERS)]()
