"""Draw a random, plausible wafer, to test a method on libraries that it was not tuned on."""

from dataclasses import replace
from typing import Any

import numpy as np

from aml.core.arrays import check_integer
from aml.core.axes import convert_q_to_axis
from aml.core.library import Library, Unit
from aml.simulation.films import DISORDERED_PARENTS, PARENT_TYPES
from aml.simulation.wafer import SUBSTRATES, IndistinctRegionsError, simulate_wafer
from aml.structures.powder_lines import SIMULATED_STRUCTURE_TYPES

_MIN_REGION_FRACTION = 0.05  # of the sites, so that a short campaign can sample every region
_MIN_CONTRAST_SIGMA = 10.0  # summed over a line's width; such a line is clearly visible in one scan
_BASE_TYPES = [name for name in SIMULATED_STRUCTURE_TYPES if name not in PARENT_TYPES]

# Maps an effect's description to the keyword arguments of `simulate_wafer` that produce it.
Effects = dict[str, dict[str, Any]]


def draw_wafer(seed: int = 0) -> Library:
    """Draw a wafer of 2 to 7 distinguishable regions. Its name lists its phases and effects."""
    rng = np.random.default_rng(check_integer(seed, "seed", 0))
    phase_count, site_count = int(rng.integers(2, 8)), int(rng.integers(150, 401))
    while True:
        phases, effects = _draw_phases(phase_count, rng)
        effects |= _draw_film_effects(rng) | _draw_measurement_effects(rng)
        keywords = {key: value for effect in effects.values() for key, value in effect.items()}
        try:
            library = simulate_wafer(
                phases,
                sites=site_count,
                seed=int(rng.integers(2**32)),
                least_share=_MIN_REGION_FRACTION,
                least_contrast=_MIN_CONTRAST_SIGMA,
                **keywords,
            )
        except IndistinctRegionsError:
            continue
        name = f"Simulated wafer {seed} of {', '.join(phases)}; {', '.join(effects)}"
        return replace(library, name=name)


def _draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Even in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_phases(phase_count: int, rng: np.random.Generator) -> tuple[list[str], Effects]:
    """Draw phase names. With probability 0.6, the first two are hard to distinguish."""
    phases: list[str] = []
    effects: Effects = {}
    pair_kind = rng.choice(["ordering", "distortion", "gap", "none"], p=[0.24, 0.18, 0.18, 0.4])
    if pair_kind == "ordering":
        ordered = str(rng.choice(list(DISORDERED_PARENTS)))
        phases, order = [DISORDERED_PARENTS[ordered], ordered], rng.uniform(0.5, 1)
        effects[f"order {order:.2f}"] = {"order": order}
        if rng.random() < 0.5:
            band = rng.uniform(0.08, 0.25)
            effects[f"slow ordering over {band:.2f}"] = {"ordering_band": band}
    elif pair_kind == "distortion":
        phases, ratio = (
            ["perovskite", "tetragonal perovskite"],
            1 + _draw_log_uniform(0.01, 0.06, rng),
        )
        effects[f"c/a {ratio:.3f}"] = {"tetragonality": ratio}
    elif pair_kind == "gap":
        phases, gap = [str(rng.choice(_BASE_TYPES))] * 2, rng.uniform(0.015, 0.04)
        effects[f"miscibility gap {gap:.1%}"] = {"miscibility_gap": gap}
    remaining_types = (
        [name for name in _BASE_TYPES if name not in phases] + ["low symmetry"] * 3 + ["glass"]
    )
    return phases + rng.permutation(remaining_types)[: phase_count - len(phases)].tolist(), effects


def _draw_film_effects(rng: np.random.Generator) -> Effects:
    strain = _draw_log_uniform(0.003, 0.05, rng)
    effects: Effects = {f"strain {strain:.1%}": {"strain": strain}}
    band, texture = rng.uniform(0.03, 0.15), rng.uniform(0.5, 2.0)
    spread = rng.uniform(1.3, 2.5)
    for probability, name, keywords in [
        (0.4, "bowing", {"bowing": rng.uniform(0.3, 1)}),
        (0.4, "uneven strain", {"anisotropy": rng.uniform(0.3, 1)}),
        (0.5, f"two-phase bands {band:.2f}", {"band": band}),
        (0.5, f"texture {texture:.1f}", {"texture": texture}),
        (0.5, f"grain size varies {spread:.1f}×", {"grain_spread": spread}),
    ]:
        if rng.random() < probability:
            effects[name] = keywords
    return effects


def _draw_measurement_effects(rng: np.random.Generator) -> Effects:
    is_laboratory = rng.random() < 0.6
    unit: Unit = "2theta"
    if rng.random() < (0.15 if is_laboratory else 0.7):
        unit = "q_nm" if rng.random() < 0.5 else "q_A"
    if is_laboratory:
        wavelength = 1.5406 if rng.random() < 0.8 else 1.789  # copper or cobalt
        grain, resolution = _draw_log_uniform(15, 80, rng), rng.uniform(0.0015, 0.004)
    else:
        wavelength = round(rng.uniform(0.4, 1.0), 4)
        grain, resolution = _draw_log_uniform(25, 150, rng), rng.uniform(0.0005, 0.002)
    q_range = np.array([rng.uniform(10, 20), rng.uniform(38, 56)])
    # FWHM in nm⁻¹ at the middle of the scan, by Scherrer's equation.
    width = np.hypot(5.65 / grain, 30 * resolution)
    counts = _draw_log_uniform(100, 30_000, rng)
    effects: Effects = {
        f"{'lab' if is_laboratory else 'synchrotron'} scan in {unit}": {
            "unit": unit,
            "wavelength": wavelength,
            "span": tuple(convert_q_to_axis(q_range, unit, wavelength)),
            "points": int(np.clip(np.ptp(q_range) / width * rng.uniform(4, 9), 500, 4000)),
            "resolution": resolution,
        },
        f"{grain:.0f} nm grains": {"grain": grain},
        f"{counts:.0f} counts": {"counts": counts, "background": _draw_log_uniform(0.02, 1, rng)},
    }
    # The same displacement moves a line further in q when the wavelength is short.
    displacement_mm = _draw_log_uniform(0.05, 0.6, rng) * wavelength / 1.5406
    substrate, substrate_height = str(rng.choice(list(SUBSTRATES))), _draw_log_uniform(1, 100, rng)
    substrate_keywords: dict[str, Any] = {
        "substrate": substrate,
        "substrate_height": substrate_height,
    }
    if q_range[1] < 48 and substrate == "Si":  # whose only line is at 46.3 nm⁻¹
        substrate_keywords["substrate"] = substrate = "sapphire"
    substrate_keywords["substrate_spread"] = spread = _draw_log_uniform(1, 300, rng)
    gaps = {"gaps": int(rng.integers(1, 5)), "gap_value": float(rng.choice([np.nan, 0, -1]))}
    options: list[tuple[float, str, dict[str, Any]]] = [
        (0.5 if is_laboratory else 0, "Kα₂", {"doublet": True}),
        (0.35, f"height error {displacement_mm:.2f} mm", {"height_error": displacement_mm}),
        (
            0.4,
            f"{substrate} substrate {substrate_height:.0f}× varying {spread:.0f}×",
            substrate_keywords,
        ),
        (0.25, "spikes", {"spikes": rng.uniform(0.03, 0.2)}),
        (0.1 if is_laboratory else 0.4, f"gaps of {gaps['gap_value']:g}", gaps),
    ]
    for probability, name, keywords in options:
        if rng.random() < probability:
            effects[name] = keywords
    if rng.random() < 0.15:
        background = effects[f"{counts:.0f} counts"]["background"]
        saturation_counts = counts * (2 * background + rng.uniform(0.5, 0.9))
        effects["clipping"] = {"saturation": round(saturation_counts)}
    return effects
