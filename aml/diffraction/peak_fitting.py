"""Fit the peaks of one raw scan with pseudo-Voigt profiles, at the scan's own resolution.

Each peak from `detect_peaks` is fitted together with its neighbors on a linear background. The two
sides of a profile may differ in width, and its position is that of its maximum.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from aml.core.arrays import Floats, check_integer
from aml.core.errors import InputError
from aml.diffraction.peak_detection import (
    DETECTION_SIGMAS,
    MIN_FIT_POINTS,
    PeakDetection,
    detect_peaks,
)

_WINDOW_RADIUS_FWHM = 2.5  # fitted on each side of a peak
_MIN_SEPARATION_FWHM = 0.5  # closer peaks are indistinguishable from one asymmetric peak
_PROFILE_ERROR_FRACTION = 0.01  # of the height; a pseudo-Voigt's error on a measured peak
_BACKGROUND_POINT_WEIGHT = 2.0  # of the extra point that ties the background to the minimum
_ZERO_PROFILE_OFFSET_FWHM = 1e6  # every profile is negligible at this distance
_MAX_POSITION_ERROR_FWHM = 0.25  # a larger error means that too little of the peak was measured
_MIN_WIDTH_STEPS = 1.3  # in axis steps; a narrower peak is determined by a single point
_ALPHA2_RELATIVE_SHIFTS = (0.0021, 0.0025)  # Δλ/λ of the Kα doublet, for cobalt and for copper
_ALPHA2_HEIGHT_RATIOS = (0.3, 0.7)  # Kα₂/Kα₁ is 0.5, within the error of overlapping fits
_ALPHA2_TOLERANCE_FWHM = 0.2  # the position error of an overlapping fit
_MAX_TWO_THETA_DEGREES = 170  # the limit of diffractometers; a larger position is not 2θ
_REFIT_WIDTH_RATIO = 1.5  # if the width changes by more than this factor, refit in a new window
# Added to the relative height before scaling by `_PROFILE_ERROR_FRACTION`, because a real
# background is not linear.
_BACKGROUND_ERROR_FRACTION = 0.3
_MAX_STEP_PRIOR_SIGMAS = 30  # trial parameters are clipped to this, to prevent overflow
_MAX_GAUSSIAN_EXPONENT = 99  # in squared half-widths; larger ones are negligible and slow
# Stop when χ² changes by under 0.1%, far less than noise changes it. The first step is at most 3
# prior standard deviations. A fit that needs over 30 evaluations is not fitting a peak.
_SOLVER_OPTIONS = {"ftol": 1e-3, "factor": 3, "maxfev": 30}
_INITIAL_LORENTZIAN_LOGIT = -0.7  # a Lorentzian fraction of one third, which is typical
# Prior standard deviations around the initial estimate: position in FWHM, log height, log width,
# logit of the Lorentzian fraction, and skew.
_PRIOR_SIGMAS = np.array([0.5, 2.0, 0.7, 1.0, 0.1])


class FittedPeak(NamedTuple):
    """A peak's position, height above the background, and full width at half maximum (FWHM).

    `position_error` is one standard deviation.
    """

    position: float
    height: float
    width: float
    position_error: float = 0.0


def fit_peaks(axis: ArrayLike, intensity: ArrayLike, max_count: int = 5) -> list[FittedPeak]:
    """Fit the `max_count` tallest peaks of a raw scan, and return them by descending height.

    `axis` ascends, in any unit. `intensity` includes the background, and NaN marks a masked point.
    One-point spikes and saturated points are masked here. A Kα₂ peak that is resolved from its Kα₁
    is omitted.
    """
    x, y = np.asarray(axis, dtype=float), np.asarray(intensity, dtype=float)
    check_integer(max_count, "max_count")
    if x.ndim != 1 or x.shape != y.shape or not (np.diff(x) > 0).all():
        raise InputError(
            "Peak fitting requires a strictly ascending axis with one intensity at each point;"
            f" axis has shape {x.shape} and intensity has shape {y.shape}."
        )
    if not (scan := detect_peaks(x, y)):
        return []
    guesses = [FittedPeak(*estimate) for estimate in scan.peak_estimates]
    peaks: list[FittedPeak] = []
    for guess in guesses:
        # Where peaks overlap, an estimated height can be half the true one.
        if len(peaks) >= max_count and 2 * guess.height < peaks[max_count - 1].height:
            break
        peak = _refine_peak(scan, guess, [other for other in guesses if other is not guess])
        if peak and peak.width < scan.max_peak_width:
            peaks = _remove_duplicate_peaks([*peaks, peak])
    return peaks[:max_count]


def _refine_peak(
    scan: PeakDetection, guess: FittedPeak, others: list[FittedPeak]
) -> FittedPeak | None:
    """Fit `guess`, and refit while its width changes or a neighbor merges with it."""
    for _ in range(3):
        nearby_guesses = [
            other
            for other in others
            if abs(other.position - guess.position)
            < _WINDOW_RADIUS_FWHM * guess.width + other.width
        ]
        if not (fit := _fit_window(scan, [guess, *nearby_guesses])):
            return None
        peak, *neighbors = fit
        duplicates = [
            other
            for other, neighbor in zip(nearby_guesses, neighbors, strict=True)
            if _are_unresolved(peak, neighbor)
        ]
        if (
            not duplicates
            and 1 / _REFIT_WIDTH_RATIO < peak.width / guess.width < _REFIT_WIDTH_RATIO
        ):
            break
        guess, others = peak, [other for other in others if other not in duplicates]
    step = np.interp(peak.position, scan.x, scan.steps)
    is_located = (
        peak.position_error < _MAX_POSITION_ERROR_FWHM * peak.width
        and scan.x[0] < peak.position < scan.x[-1]
    )
    return peak if is_located and peak.width > _MIN_WIDTH_STEPS * step else None


def _evaluate_profiles(x: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    """Return the sum of the profiles at `x`, and one row of derivatives for each parameter.

    Each row of `parameters` is ordered as `_PRIOR_SIGMAS`. A profile is h (η / (1 + u²) + (1 − η)
    2^(−u²)), with u = 2 (x − position) / (w (1 ± tanh skew)).
    """
    position, log_height, log_width, logit, skew = parameters.T[:, :, None]
    asymmetry, lorentz_fraction = np.tanh(skew), 0.5 + 0.5 * np.tanh(logit / 2)
    side = np.sign(x - position)
    half_width = np.exp(log_width) / 2 * (1 + side * asymmetry).clip(1e-6)
    u = (x - position) / half_width
    height = np.exp(log_height)
    lorentz = 1 / (1 + u**2)
    gauss = np.exp2(-np.minimum(u**2, _MAX_GAUSSIAN_EXPONENT))
    values = height * (lorentz_fraction * lorentz + (1 - lorentz_fraction) * gauss)
    slope_factor = lorentz_fraction * lorentz**2 + (1 - lorentz_fraction) * np.log(2) * gauss
    negative_slope = 2 * height * u * slope_factor
    logit_derivative = height * (lorentz - gauss) * lorentz_fraction * (1 - lorentz_fraction)
    derivatives = [
        negative_slope / half_width,
        values,
        negative_slope * u,
        logit_derivative,
        negative_slope * u * (side - asymmetry),
    ]
    return values.sum(axis=0), np.stack(derivatives, axis=1).reshape(-1, len(x))


# the solver evaluates the residuals and the Jacobian at the same offsets
def _fit_window(scan: PeakDetection, guesses: list[FittedPeak]) -> list[FittedPeak]:
    """Fit `guesses` in a window around the first. Return [] if the first is not significant."""
    center, height, width, _ = guesses[0]
    window = abs(scan.x - center) <= _WINDOW_RADIUS_FWHM * width
    if window.sum() < MIN_FIT_POINTS:
        window[np.argsort(abs(scan.x - center))[:MIN_FIT_POINTS]] = True
    # Normalize by the first guess's position, width and height.
    x, y = (scan.x[window] - center) / width, scan.y[window] / height
    relative_height = (scan.smoothed[window] - scan.smoothed[window].min()) / height
    weights = 1 / np.hypot(
        scan.noise[window] / height,
        _PROFILE_ERROR_FRACTION * (relative_height + _BACKGROUND_ERROR_FRACTION),
    )
    initial_parameters = np.array(
        [
            [
                (p - center) / width,
                np.log(h / height),
                np.log(w / width),
                _INITIAL_LORENTZIAN_LOGIT,
                0,
            ]
            for p, h, w, _ in guesses
        ]
    )
    prior = np.tile(_PRIOR_SIGMAS, (len(initial_parameters), 1))
    prior[:, 0] *= np.exp(initial_parameters[:, 2])
    # Append a background-only point that ties the background to the window's minimum. Without it,
    # wide peaks on a low background fit overlapping peaks as well as the true ones do.
    minimum_index = relative_height.argmin()
    x = np.append(x, x[minimum_index])
    y = np.append(y, scan.smoothed[window][minimum_index] / height)
    weights = np.append(weights, _BACKGROUND_POINT_WEIGHT * weights[minimum_index])
    background_basis = np.linalg.qr(np.column_stack([weights, weights * x]))[0]

    def project_out_background(rows: Floats) -> Floats:
        weighted = rows * weights
        return weighted - weighted @ background_basis @ background_basis.T

    def decode_parameters(offsets: Floats) -> Floats:
        clipped = offsets.clip(-_MAX_STEP_PRIOR_SIGMAS, _MAX_STEP_PRIOR_SIGMAS)
        return initial_parameters + prior * clipped.reshape(initial_parameters.shape)

    @lru_cache(1)
    def evaluate_model(offsets: bytes) -> tuple[Floats, Floats]:
        return _evaluate_profiles(
            np.append(x[:-1], _ZERO_PROFILE_OFFSET_FWHM), decode_parameters(np.frombuffer(offsets))
        )

    def compute_residuals(offsets: Floats) -> Floats:
        return np.append(project_out_background(evaluate_model(offsets.tobytes())[0] - y), offsets)

    def compute_jacobian(offsets: Floats) -> Floats:
        derivatives = evaluate_model(offsets.tobytes())[1]
        derivatives = project_out_background(derivatives) * prior.reshape(-1, 1)
        return np.vstack([derivatives.T, np.eye(initial_parameters.size)])

    offsets = optimize.leastsq(
        compute_residuals,
        np.zeros(initial_parameters.size),
        (),
        compute_jacobian,
        True,
        diag=np.ones(initial_parameters.size),
        **_SOLVER_OPTIONS,
    )[0]
    derivatives, parameters = compute_jacobian(offsets), decode_parameters(offsets)
    if np.linalg.norm(derivatives[: len(x), 1]) / _PRIOR_SIGMAS[1] < DETECTION_SIGMAS:
        return []
    reduced_chi_squared = max(1.0, np.sum(compute_residuals(offsets) ** 2) / len(x))
    errors = np.sqrt(
        reduced_chi_squared * np.diag(np.linalg.pinv(derivatives.T @ derivatives, hermitian=True))
    )
    columns = (
        center + width * parameters[:, 0],
        height * np.exp(parameters[:, 1]),
        width * np.exp(parameters[:, 2]),
    )
    table = np.column_stack([*columns, width * prior[:, 0] * errors[:: len(_PRIOR_SIGMAS)]])
    return [FittedPeak(*row) for row in table.tolist()]


def _are_unresolved(first: FittedPeak, second: FittedPeak) -> bool:
    mean_width = np.sqrt(first.width * second.width)
    return abs(first.position - second.position) < _MIN_SEPARATION_FWHM * mean_width


def _is_alpha2(peak: FittedPeak, alpha1: FittedPeak) -> bool:
    """Return whether `peak` is the Kα₂ companion of `alpha1`.

    It is half as tall, and shifted up by Δλ/λ times q, or times 2 tan θ if the axis is 2θ.
    """
    angular_dispersion = (
        np.degrees(2 * np.tan(np.radians(alpha1.position / 2)))
        if alpha1.position < _MAX_TWO_THETA_DEGREES
        else 0.0
    )
    low = _ALPHA2_RELATIVE_SHIFTS[0] * alpha1.position
    high = _ALPHA2_RELATIVE_SHIFTS[1] * max(angular_dispersion, alpha1.position)
    tolerance = _ALPHA2_TOLERANCE_FWHM * alpha1.width
    is_at_alpha2_position = low - tolerance < peak.position - alpha1.position < high + tolerance
    return (
        is_at_alpha2_position
        and _ALPHA2_HEIGHT_RATIOS[0] < peak.height / alpha1.height < _ALPHA2_HEIGHT_RATIOS[1]
    )


def _remove_duplicate_peaks(peaks: list[FittedPeak]) -> list[FittedPeak]:
    """Sort by descending height, and drop unresolved duplicates and Kα₂ peaks."""
    unique_peaks: list[FittedPeak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        if not any(
            _are_unresolved(peak, other) or _is_alpha2(peak, other) for other in unique_peaks
        ):
            unique_peaks.append(peak)
    return unique_peaks
