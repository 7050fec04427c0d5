"""The peaks of a scan that no phase explains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter1d

from aml.core.arrays import Bools, Floats
from aml.phases.candidate_fit.fit import Fit
from aml.phases.candidate_fit.scan import Scan
from aml.phases.candidate_fit.template import Template

_FAINTEST = 0.02  # of the tallest peak; a fainter one is often Kβ or a tube's stray line
_MOSTLY = 0.65  # of a peak's height must be left, since texture and shape account for less
_GONE = 0.25  # of a line's height beside the phase's tallest: less, and the line is missing
_BURIED = 0.2  # of a peak: a phase with less of it is hidden there
_STRAY = 0.1  # of a phase's height: a fainter peak beside it may be Kβ or an impurity's
_CLEAR = 3  # standard deviations of the noise: a line so tall would be seen
_FOOT = 1.5  # widths on each side of a peak, which hold all but its far tails
_VISIBLE = 0.05  # of a phase's tallest line: a fainter one may be lost in the background
APART = 3  # widths from a peak, beyond which a point belongs to another
_LEAST_POINTS = 30  # that must be left to fit a background and a phase to


def unexplained(fit: Fit) -> Bools:
    """The points under the scan's peaks that the fitted phases mostly leave."""
    scan = fit.scan
    peaks = scan.signal.peaks
    fitted = np.interp(peaks[:, 0], scan.axis, _smooth(fit.curves.sum(axis=0), scan)) * scan.scale
    is_left = (fitted < (1 - _MOSTLY) * peaks[:, 1]) & (peaks[:, 1] > _FAINTEST * scan.scale)
    return (np.abs(scan.axis[:, None] - peaks[is_left, 0]) < _FOOT * peaks[is_left, 2]).any(axis=1)


def is_coincidence(template: Template, holders: list[Fit], fits: Sequence[Fit] = ()) -> bool:
    """Whether a phase only shares a peak with an unknown one, in each of these scans that hold it.

    Texture may hide its other lines, but not also bring peaks that nothing explains. Those that
    most of the library's other `fits` have too, such as a substrate's, do not count. A stick
    pattern's heights may be those of another texture, and prove nothing.
    """
    if template.lines is None:
        return False
    if not all(lacks_lines(fit, fit.templates.index(template)) for fit in holders):
        return False
    others = [unexplained(fit) for fit in fits if template not in fit.templates]
    is_own = np.mean(others, axis=0) <= 0.5 if others else True
    return all(
        leftover(fit, unexplained(fit) & is_own).max()
        > _STRAY * fit.heights[fit.templates.index(template)]
        for fit in holders
    )


def is_patch(template: Template, fit: Fit) -> bool:
    """Whether a phase only tops up a far taller peak of another, and its other lines do not show.

    Texture, or a slightly wrong structure, changes that peak's height by as much.
    """
    curve, whole = fit.curves[fit.templates.index(template)], fit.curves.sum(axis=0)
    top = curve.argmax()
    if template.lines is None or curve[top] >= _BURIED * whole[top]:
        return False
    own = curve * fit.scan.weights * (curve > _BURIED * whole)
    has_others = (curve * (own > 0)).max() > _BURIED * curve[top]
    noise = np.sqrt(fit.scan.noise / (fit.scan.weights > 0).sum() * (own @ own))
    return bool(has_others and (fit.residual + own) @ own < max(own @ own / 2, _CLEAR * noise))


def lacks_lines(fit: Fit, index: int) -> bool:
    """Whether the scan is empty at most of a part's other lines than its tallest."""
    scan, curve, plain = fit.scan, fit.curves[index], fit.untextured(index)
    top = curve.argmax()
    expected = plain * curve[top] / (plain[top] or 1)
    least = max(_VISIBLE * curve[top], _CLEAR * scan.signal.raw_noise / scan.scale)
    is_other = np.abs(scan.axis - scan.axis[top]) > APART * scan.width
    others = expected * (is_other & (expected > least) & (scan.weights > 0))
    return bool(others[_signal(scan) < _GONE * expected].sum() > others.sum() / 2)


def leftover(fit: Fit, under: Bools) -> Floats:
    """The unidentified component's pattern: what the phases leave at those points."""
    return (_signal(fit.scan) - fit.curves.sum(axis=0)).clip(0) * under


def ignoring(scan: Scan, under: Bools) -> Scan:
    """The scan without those peaks and their tails, so that they do not pull on the phases."""
    wide = binary_dilation(under, iterations=_points(scan)) if under.any() else under
    weights = scan.weights * ~wide
    is_enough = (weights > 0).sum() > _LEAST_POINTS
    return replace(scan, weights=weights) if under.any() and is_enough else scan


def _signal(scan: Scan) -> Floats:
    return np.interp(scan.axis, scan.signal.axis, scan.signal.values) / scan.scale


def _points(scan: Scan) -> int:
    return max(1, round(scan.width / np.median(np.diff(scan.axis))))


def _smooth(curve: Floats, scan: Scan) -> Floats:
    """By an eighth of a peak's width, since the scan's own heights are read after smoothing."""
    return gaussian_filter1d(curve, _points(scan) / 8)
