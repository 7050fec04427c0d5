"""A simulated wafer with the physics of real films, substrates and detectors."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d

from aml.core import limits
from aml.core.arrays import (
    Bools,
    Floats,
    Ints,
    check_choice,
    check_integer,
    check_positive,
    to_finite_array,
)
from aml.core.axes import convert_q_to_axis
from aml.core.errors import InputError
from aml.core.library import Library, Unit
from aml.simulation import region_layout
from aml.simulation.diffractometer import Diffractometer
from aml.simulation.films import (
    DISORDERED_PARENTS,
    PHASE_NAMES,
    FilmParameters,
    SimulatedPhase,
    make_phases,
)

# The d spacings (Å) and relative heights of the planes parallel to a single crystal's face.
SUBSTRATES = {
    "Si": ([1.3578], [1.0]),  # (004)
    "sapphire": ([2.1652, 1.0826], [1.0, 0.1]),  # (0 0 6) and (0 0 12)
    "MgO": ([2.106, 1.053], [1.0, 0.05]),  # (002) and (004)
    "SrTiO3": ([3.905, 1.9525, 1.3017], [0.15, 1.0, 0.02]),  # (001) to (003)
}
DEFAULT_Q_RANGE = np.array([14.2, 52.4])  # nm⁻¹: 20° to 80° with copper's Kα

_SUBSTRATE_GRAIN_SIZE_NM = 100.0  # gives a single crystal's line width on a powder diffractometer
_MAX_LAYOUT_ATTEMPTS = 300  # to give each region `least_share` of the sites
# A phase lacks a line if it has less than this fraction of the other's height there.
_ABSENT_LINE_HEIGHT_RATIO = 1 / 3
_CONTRAST_SITES_PER_REGION = 5  # few are needed, because the contrast varies little within a region


class IndistinctRegionsError(InputError):
    """The requested regions are smaller than `least_share`, or fail `least_contrast`."""


def simulate_wafer(
    phases: Sequence[str] = ("fcc", "bcc", "hcp"),
    *,
    sites: int = 250,
    elements: int = 3,
    seed: int = 0,
    least_share: float = 0.0,
    least_contrast: float = 0.0,
    band: float = 0.0,
    ordering_band: float = 0.0,
    order: float = 1.0,
    tetragonality: float = 1.02,
    miscibility_gap: float = 0.025,
    strain: float = 0.005,
    bowing: float = 0.0,
    anisotropy: float = 0.0,
    texture: float = 0.0,
    grain: float = 30.0,
    grain_spread: float = 1.0,
    substrate: str | None = None,
    substrate_height: float = 30.0,
    substrate_spread: float = 1.0,
    unit: Unit = "2theta",
    wavelength: float = 1.5406,
    span: tuple[float, float] | None = None,
    points: int = 1500,
    resolution: float = 0.002,
    doublet: bool = False,
    height_error: float = 0.0,
    counts: float = 2000.0,
    background: float = 0.05,
    spikes: float = 0.0,
    gaps: int = 0,
    gap_value: float = np.nan,
    saturation: float | None = None,
) -> Library:
    """Simulate a library with one region for each of `phases`. See docs/simulator.md for options.

    A site's label is the index of its majority phase, and the property `purity` is that phase's
    fraction. Consecutive entries of `phases` tend to be adjacent on the wafer.
    """
    names = [
        check_choice(name, "phase", PHASE_NAMES)
        for name in ([phases] if type(phases) is str else phases)
    ]
    limits.check_limit(
        check_integer(len(names), "The number of phases"), limits.MAX_PHASES, "phases"
    )
    region_layout.check_library_size(sites, elements, points)
    film_parameters = FilmParameters(
        strain=strain,
        bowing=bowing,
        anisotropy=anisotropy,
        texture=texture,
        grain=check_positive(grain, "grain"),
        grain_spread=check_positive(grain_spread, "grain_spread"),
        order=order,
        tetragonality=check_positive(tetragonality, "tetragonality"),
        miscibility_gap=miscibility_gap,
    )
    _check_parameter_ranges(
        **asdict(film_parameters),
        least_share=least_share,
        least_contrast=least_contrast,
        band=band,
        ordering_band=ordering_band,
        substrate_height=substrate_height,
        resolution=resolution,
        height_error=height_error,
        background=background,
        spikes=spikes,
    )
    # Each component has an independent random generator, so one option does not affect the others.
    layout_rng, film_rng, stage_rng, substrate_rng, detector_rng, noise_rng = np.random.default_rng(
        check_integer(seed, "seed", 0)
    ).spawn(6)

    compositions = region_layout.sample_simplex(sites, elements, layout_rng)
    is_ordering_pair = np.array([[b == DISORDERED_PARENTS.get(a) for b in names] for a in names])
    is_ordering_pair |= is_ordering_pair.T
    band_widths = np.where(is_ordering_pair, ordering_band, band)
    cells, fractions = _draw_region_layout(compositions, band_widths, least_share, layout_rng)
    labels = fractions.argmax(axis=1)
    # Across a two-phase band each phase keeps the composition of its end of the tie line.
    phase_compositions = compositions + np.einsum(
        "nj,kj,kje->kne", fractions, band_widths * ~is_ordering_pair, cells.compute_normals()
    )

    axis = _make_axis(unit, check_positive(wavelength, "wavelength"), span, points)
    displacements_mm = height_error * region_layout.draw_smooth_field(compositions, stage_rng)
    instrument = Diffractometer(axis, unit, wavelength, resolution, doublet, displacements_mm)
    film_phases = make_phases(
        names, compositions, phase_compositions, film_parameters, instrument, film_rng
    )
    thickness = np.exp(
        0.3 * region_layout.draw_smooth_field(compositions, film_rng)
        + film_rng.normal(0, 0.05, sites)
    )
    film_counts = check_positive(counts, "counts") * thickness

    patterns = np.tile(
        counts * background * _draw_background(instrument.q, substrate_rng), (sites, 1)
    )
    if substrate is not None:
        spread = check_positive(substrate_spread, "substrate_spread")
        substrate_heights = substrate_height * spread ** (
            region_layout.draw_smooth_field(compositions, substrate_rng) / 2
        )
        patterns += _render_substrate(substrate, counts * substrate_heights, instrument)
    gap_mask = _draw_gap_mask(check_integer(gaps, "gaps", 0), points, detector_rng)
    if least_contrast:
        is_obscured = gap_mask | (patterns > (saturation or np.inf))
        baseline = np.where(is_obscured, np.inf, patterns)
        _check_contrast(
            names, film_phases, labels, film_counts, baseline, instrument, least_contrast
        )
    for site, phase_index in np.argwhere(fractions > 0):
        patterns[site] += (
            film_counts[site]
            * fractions[site, phase_index]
            * film_phases[phase_index].render_scan(site, instrument)
        )

    patterns[:] = noise_rng.poisson(patterns)
    for site in np.flatnonzero(detector_rng.random(sites) < spikes):
        patterns[site, detector_rng.integers(points)] += round(
            counts * 10 ** detector_rng.uniform(0, 1.7)
        )
    if saturation is not None:
        patterns = patterns.clip(max=check_positive(saturation, "saturation"))
    patterns[:, gap_mask] = gap_value
    return Library(
        f"Simulated wafer of {', '.join(names)}",
        region_layout.make_lettered_sites(compositions),
        axis,
        patterns,
        labels,
        unit,
        "simulated",
        properties={"purity": fractions.max(axis=1)},
        wavelength=wavelength,
    )


def _check_parameter_ranges(**parameters: float) -> None:
    """Raise `InputError` if a parameter is negative or above its physically meaningful maximum."""
    maxima = {"strain": 0.2, "miscibility_gap": 0.2, "order": 1, "spikes": 1, "least_share": 1}
    maxima |= {"bowing": 2, "anisotropy": 2, "tetragonality": 1.5, "texture": 5, "height_error": 10}
    for name, value in parameters.items():
        if check_positive(value, name, allow_zero=True) > maxima.get(name, np.inf):
            raise InputError(f"{name} must be at most {maxima[name]}, not {value!r}.")


def _make_axis(
    unit: Unit, wavelength: float, span: tuple[float, float] | None, point_count: int
) -> Floats:
    check_choice(unit, "unit", ("2theta", "q_nm", "q_A"))
    bounds = (
        convert_q_to_axis(DEFAULT_Q_RANGE, unit, wavelength)
        if span is None
        else to_finite_array(span, "span", 1)
    )
    axis_limit = float(convert_q_to_axis(np.array(40 * np.pi / wavelength), unit, wavelength))
    if len(bounds) != 2 or not 0 < bounds[0] < bounds[1] < axis_limit:
        raise InputError(
            f"span={bounds.tolist()} must be two increasing numbers between 0 and "
            f"{axis_limit:.4g}, the maximum for unit={unit!r} and wavelength={wavelength:g} Å."
        )
    return np.linspace(bounds[0], bounds[1], point_count)


def _draw_region_layout(
    compositions: Floats, band_widths: Floats, min_fraction: float, rng: np.random.Generator
) -> tuple[region_layout.VoronoiCells, Floats]:
    min_site_count = max(1, min_fraction * len(compositions))
    for _ in range(_MAX_LAYOUT_ATTEMPTS):
        cells = region_layout.draw_voronoi_cells(
            compositions, len(band_widths), rng
        ).order_by_proximity()
        fractions = cells.compute_fractions(band_widths)
        if (
            np.bincount(fractions.argmax(axis=1), minlength=len(band_widths)).min()
            >= min_site_count
        ):
            return cells, fractions
    raise IndistinctRegionsError(
        f"None of {_MAX_LAYOUT_ATTEMPTS} random layouts gives each of {len(band_widths)} regions "
        f"at least {min_site_count:g} of the {len(compositions)} sites. Use fewer phases, or "
        f"lower least_share={min_fraction:g}."
    )


def _draw_background(q: Floats, rng: np.random.Generator) -> Floats:
    """Return air scatter that decays with q, constant fluorescence, and a glass holder's halo."""
    halo = rng.uniform(0, 0.6) * np.exp(-0.5 * ((q - rng.uniform(15, 22)) / 4) ** 2)
    return 0.5 + np.exp((q[0] - q) / rng.uniform(8, 25)) + halo


def _render_substrate(name: str, counts: Floats, instrument: Diffractometer) -> Floats:
    spacings, heights = np.array(SUBSTRATES[check_choice(name, "substrate", SUBSTRATES)])
    widths = instrument.compute_peak_widths(spacings, _SUBSTRATE_GRAIN_SIZE_NM)
    return np.array(
        [
            instrument.render_peaks(site, spacings, heights * peak_counts, widths)
            for site, peak_counts in enumerate(counts)
        ]
    )


def _draw_gap_mask(gap_count: int, point_count: int, rng: np.random.Generator) -> Bools:
    """Return the mask of the gaps between detector modules, each about 1% of the scan."""
    gap_centres = (np.arange(gap_count) + rng.uniform(0.7, 1.3)) / (gap_count + 1)
    distances = abs(np.linspace(0, 1, point_count) - gap_centres[:, None])
    return (distances < rng.uniform(0.003, 0.008)).any(axis=0)


def _check_contrast(
    names: list[str],
    film_phases: list[SimulatedPhase],
    labels: Ints,
    counts: Floats,
    baseline: Floats,
    instrument: Diffractometer,
    min_contrast: float,
) -> None:
    """Require that, of any two phases, one has a line that the other lacks.

    The line must be `min_contrast` σ above the noise at a few sites of both regions. `baseline`
    holds the counts without the film, and is infinite at masked or saturated points.
    """
    for first, second in combinations(range(len(film_phases)), 2):
        for phase_index in (first, second):
            for site in np.flatnonzero(labels == phase_index)[:_CONTRAST_SITES_PER_REGION]:
                a, b = (
                    counts[site] * film_phases[k].render_scan(site, instrument)
                    for k in (first, second)
                )
                width = min(film_phases[k].widths[site].min() for k in (first, second))
                window_points = max(1, round(width / np.diff(instrument.q).mean()))
                higher, lower = np.maximum(a, b), np.minimum(a, b)
                excess = (higher - lower / _ABSENT_LINE_HEIGHT_RATIO) / np.sqrt(
                    1 + baseline[site] + higher
                )
                contrast = uniform_filter1d(excess, window_points).max() * np.sqrt(window_points)
                if contrast < min_contrast:
                    raise IndistinctRegionsError(
                        f"At site {site}, {names[first]} and {names[second]} differ by only "
                        f"{max(contrast, 0):.1f} σ, below least_contrast={min_contrast:g}."
                    )
