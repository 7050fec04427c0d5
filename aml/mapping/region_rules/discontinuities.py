"""Whether a region's patterns change by a ramp or by a jump.

A solid solution strains smoothly with composition. Two phases whose patterns differ only by a
strain, as on the two sides of a miscibility gap, leave a step that no smooth field explains.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from aml.core.arrays import TIE_DECIMALS, Bools, Floats, Ints, normalize_rows
from aml.diffraction.similarity import MIN_PAIRED_PEAKS
from aml.mapping.scans import QUARTILE, REPRESENTATIVE_COUNT, ScanPartition, Scans, find_two_medoids

_LEAST_STEP = 0.6  # peak widths: a smaller step is within what stress and stacking faults do
_LEAST_STRAIN = 0.005  # twice the split of a Kα doublet, whose lines can be mistaken
_CLEAR_STEP = 5  # times the scatter; cutting an even spread in half gives 3.5
_ENOUGH = 6  # sites, to tell a ramp. With fewer, peaks a width apart are taken as a jump
_FEW_KIN = 0.4  # of the scans; a pure scan is kin to the pure scans of both sides, which are most
_MOST_FITTED = 100  # scans, since the fit is cubic in them
_RAMP = 4  # a close-up goes from 12% to 88% of the way over one peak width
_TREND = 10  # the variance of Vegard's straight line, over that of the bowing about it
_SCATTER = 0.01  # the share of the strain's variance that the smooth field need not explain

_NEIGHBOURS = 3  # of each scan, so that most pairs are within a region
_LEAST_MISMATCH = 0.02  # that of a second phase at about a tenth of the height
_SUDDEN = 5  # times the mismatch of neighbours of one kind, which goes as the square of a change

_ABRUPT = 1.7  # times the change from one site to the next on either side of it
_LEAST_CHANGE = 0.02  # of a pattern's length
_SKIPPED = 1.5  # times the usual spacing: nearer two steps than one
_LEAST_BESIDE = 3  # steps on each side, so that their median withstands one odd scan
_BESIDE = np.arange(2, 7)  # the steps before and after a change that show what is usual


def by_lattice_jump(rows: Ints, scans: Scans) -> ScanPartition | None:
    """The scans on either side of a jump in the lattice, if there is one."""
    typical = _reference(rows, scans)
    width = scans.likeness.compute_peak_width_strain(scans.signals[typical])
    matches = [scans.match(typical, row) for row in rows.tolist()]
    strains = np.array([match.strain for match in matches])
    is_kin = [match.is_same_phase or match.is_same_main_phase for match in matches]
    pure = np.flatnonzero(is_kin)[:_MOST_FITTED]
    if (
        len(pure) < 2
        or (above := find_jump(strains[pure], scans.points[rows[pure]], width)) is None
    ):
        return None
    middle = (strains[pure[above]].min() + strains[pure[~above]].max()) / 2
    return ScanPartition.along(pure[~above], pure[above], expit(_RAMP * (strains - middle) / width))


def _reference(rows: Ints, scans: Scans) -> int:
    """The most central scan, unless it has few kin, as a mixture of two phases has."""
    patterns, spread = scans.prepared[rows], rows[:REPRESENTATIVE_COUNT].tolist()
    central = int(rows[(patterns @ patterns.mean(axis=0)).round(TIE_DECIMALS).argmax()])

    def kin(row: int) -> int:
        return sum(scans.match_unordered(row, other).is_same_phase for other in spread)

    return central if kin(central) >= _FEW_KIN * len(spread) else max([central, *spread], key=kin)


def find_jump(strains: Floats, points: Floats, width: float) -> Bools | None:
    """The sites above a jump in the strain, if there is one. `width` is a peak's, as a strain.

    The model is s = f(x) + b·z, where z marks the sites above some level and f is a Gaussian
    process with a linear trend. With P the inverse of its covariance, b = zᵀPs / zᵀPz. The scatter
    is that of the leave-one-out residuals, P(s − bz) / diag P.
    """
    least = max(_LEAST_STEP * width, _LEAST_STRAIN)
    if np.ptp(strains) < least:
        return None
    levels = np.unique(strains)
    sides = strains > levels[:-1, None]
    if len(strains) < _ENOUGH:
        gaps = np.diff(levels)
        return sides[gaps.argmax()] if gaps.max() > max(width, least) else None
    centred = points - points.mean(axis=0)
    apart = np.sqrt(3) * cdist(centred, centred)
    smooth = (1 + apart) * np.exp(-apart) + _TREND * (1 + centred @ centred.T)
    precision = np.linalg.inv(smooth + _SCATTER * np.eye(len(strains)))
    weighted = sides @ precision
    evidence, size = weighted @ strains, (weighted * sides).sum(axis=1)
    best = (evidence**2 / size).argmax()
    step = evidence[best] / size[best]
    residuals = precision @ (strains - step * sides[best]) / np.diag(precision)
    scatter = np.median(np.abs(residuals)) / QUARTILE
    return sides[best] if step > max(least, _CLEAR_STEP * scatter) else None


def by_change_of_shape(rows: Ints, scans: Scans) -> ScanPartition | None:
    """Two kinds of scan, if neighbours differ far more across a line than on either side of it.

    A split that is not resolved adds no peak and moves none, but gives shoulders all at once.
    Texture and grain size change the peaks too, but by degrees. The lower quartile of the
    mismatches across the line is compared with the upper quartile on each side.
    """
    mismatch = scans.compute_differences(rows).mismatch
    if len(rows) <= 2 * _NEIGHBOURS or mismatch.max() < _LEAST_MISMATCH:
        return None
    one, other = find_two_medoids(np.sqrt(mismatch))
    side, points = mismatch[other] < mismatch[one], scans.points[rows[: len(mismatch)]]
    near = cdist(points, points).argsort(axis=1)[:, 1 : _NEIGHBOURS + 1]
    steps, crosses = np.take_along_axis(mismatch, near, axis=1), side[near] != side[:, None]
    within = [steps[kind][~crosses[kind]] for kind in (side, ~side)]
    if not (crosses.any() and all(map(len, within))):
        return None
    usual = max(np.quantile(some, 0.75) for some in within)
    if np.quantile(steps[crosses], 0.25) < max(_LEAST_MISMATCH, _SUDDEN * usual):
        return None
    seam = [scans.match_unordered(rows[k], rows[near[k, turn]]) for k, turn in np.argwhere(crosses)]
    is_reshaped = [not m.is_same_phase and m.paired_count >= MIN_PAIRED_PEAKS for m in seam]
    if np.mean(is_reshaped) <= 0.5:
        return None
    first, second = (
        np.array([scans.match_unordered(row, rows[medoid]).mismatch for row in rows])
        for medoid in (one, other)
    )
    return ScanPartition.along(
        np.flatnonzero(~side), np.flatnonzero(side), first / (first + second + 1e-12)
    )


def by_abrupt_change(rows: Ints, scans: Scans) -> ScanPartition | None:
    """Along one axis, such as a temperature ramp: the scans before and after a sudden change.

    A transition that only broadens or slightly splits the peaks shows as one step between
    neighbouring sites that is larger than the steps around it. It must last: one odd scan makes
    two large steps, which cancel.
    """
    if scans.ranks is None or len(rows) < 2 * len(_BESIDE):
        return None
    order = np.argsort(scans.ranks[rows])
    curves = normalize_rows(np.array([scans.signals[row].values for row in rows[order]]))
    steps = np.linalg.norm(np.diff(curves, axis=0), axis=1)
    spacings = np.diff(scans.points[rows[order], 0])
    steps[
        (np.diff(scans.ranks[rows[order]]) != 1) | (spacings > _SKIPPED * np.median(spacings))
    ] = np.nan
    best, sharpest = None, _ABRUPT
    for place in np.flatnonzero(steps > _LEAST_CHANGE):
        sides = [
            near[(near >= 0) & (near < len(steps))] for near in (place - _BESIDE, place + _BESIDE)
        ]
        usual = [steps[near][~np.isnan(steps[near])] for near in sides]
        if min(map(len, usual)) < _LEAST_BESIDE:
            continue
        lasting = np.linalg.norm(curves[place + 2] - curves[place - 1])
        sharpness = float(min(steps[place], lasting) / (max(map(np.median, usual)) + 1e-12))
        if sharpness > sharpest:
            best, sharpest = place, sharpness
    if best is None:
        return None
    is_after = np.isin(np.arange(len(rows)), order[best + 1 :])
    return ScanPartition.along(order[: best + 1], order[best + 1 :], is_after.astype(float))
