"""Move a structure's atoms to where a good powder scan says that they are.

Many CIFs in open databases are decades old, with coordinates that are off by a few hundredths.
That changes the lines' strengths, and with them the weight fractions, by several per cent.
"""

import gemmi
import numpy as np

from aml.core.arrays import Floats
from aml.phases.candidate_fit.fit import Fit, Freedom, fit_parts
from aml.phases.candidate_fit.template import Template, with_structure

_MOST_FREE = 6  # coordinates; more need a refinement that a crystallographer watches
_LINES_EACH = 5  # lines in the scan for each coordinate
_LEAST_SHARE = 0.03  # of the scan's signal; a weaker phase's heights are mostly noise
_STEP = 1e-3  # Å, of the finite differences
_FURTHEST = 0.3  # Å: an atom that would move further belongs to another structure
_WORTH = 0.02  # of the misfit; a few more parameters gain less than that by chance
_SAME_PLACE = 1e-3  # of an edge: CIFs round a special position, such as ⅓, by less
_ROUNDS = 3  # the strengths are nearly linear in such small moves


def with_atoms_moved(fit: Fit, template: Template, freedom: Freedom) -> Template:
    """The template whose free coordinates fit best, by Gauss-Newton; or else the same one."""
    structure = template.candidate.structure
    if structure is None or fit.share_of(template) < _LEAST_SHARE:
        return template
    moves = _free_moves(structure)
    if not 0 < len(moves) <= min(_MOST_FREE, len(template.q) // _LINES_EACH):
        return template
    index, scan = fit.templates.index(template), fit.scan

    def moved(shifts: Floats) -> Template:
        return with_structure(
            template, _shifted(structure, np.tensordot(shifts, moves, 1)), scan.beam
        )

    shifts, best = np.zeros(len(moves)), fit
    for _ in range(_ROUNDS):
        curve = best.curves[index]
        nudged = (best.redrawn(index, moved(shifts + step)) for step in _STEP * np.eye(len(moves)))
        q = scan.beam.convert_axis_to_q(scan.axis)
        # The scale and the thermal factor give way as the atoms move.
        slopes = np.array([*((other - curve) / _STEP for other in nudged), curve, curve * q**2])
        trial = (
            shifts
            + np.linalg.lstsq(scan.whitened(slopes).T, best.residual, rcond=None)[0][: len(moves)]
        )
        parts = [*best.parts]
        parts[index] = parts[index]._replace(template=moved(trial))
        refit = fit_parts(scan, parts, freedom, best.shared)
        if np.abs(trial).max() > _FURTHEST or refit.misfit >= best.misfit:
            break
        shifts, best, gain = trial, refit, 1 - refit.misfit / best.misfit
        if gain < _WORTH:
            break
    return best.templates[index] if best.misfit < (1 - _WORTH) * fit.misfit else template


def _free_moves(structure: gemmi.SmallStructure) -> Floats:
    """M×sites×3: fractional moves of 1 Å that keep the symmetry. Hydrogen, unseen, stays."""
    operations = list(structure.spacegroup.operations())
    rotations = np.array([op.rot for op in operations]) / gemmi.Op.DEN
    steps = np.array([op.tran for op in operations]) / gemmi.Op.DEN
    metric = np.array(structure.cell.orth.mat.tolist())
    moves = []
    for number, site in enumerate(structure.sites):
        place = np.array(site.fract.tolist())
        away = rotations @ place + steps - place
        stays = np.abs(away - away.round()).max(axis=1) < _SAME_PLACE
        directions, sizes, _ = np.linalg.svd(rotations[stays].mean(axis=0))
        for direction in directions.T[sizes > 1e-6] if not site.element.is_hydrogen else ():
            moves.append(np.zeros((len(structure.sites), 3)))
            moves[-1][number] = direction / np.linalg.norm(metric @ direction)
    # Along a polar axis, moving every atom together changes nothing, so the first atom stays.
    polar = np.linalg.matrix_rank(rotations.mean(axis=0), tol=1e-6)
    return np.array(moves[polar:])


def _shifted(structure: gemmi.SmallStructure, shifts: Floats) -> gemmi.SmallStructure:
    copy = gemmi.SmallStructure()
    copy.cell, copy.spacegroup = structure.cell, structure.spacegroup
    for site, shift in zip(structure.sites, shifts, strict=True):
        moved = site.clone()
        moved.fract = gemmi.Fractional(*(np.array(site.fract.tolist()) + shift))
        copy.add_site(moved)
    return copy
