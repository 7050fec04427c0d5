"""A quick look for the candidates, and the strains, that would best explain what a fit leaves.

A strain is a shift in log q, so one product of matrices tries every candidate at every strain.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aml.core.arrays import Floats
from aml.phases.candidate_fit.peak_shapes import add_lines
from aml.phases.candidate_fit.scan import Scan
from aml.phases.candidate_fit.template import Template

_FINEST = 0.003  # in log q: sharper peaks are blurred, since a candidate's cell is no more exact
_STEPS_A_WIDTH = 3  # of the grid, so that no line falls between two strains
_ETA = 0.1  # the lines' Lorentzian share, kept small since the background takes up the tails
_DOUBT = 0.1  # a gain is divided by 1 + this × ln(1 + z²), for a strain of z σ


class Hints(NamedTuple):
    """Each has a row for each scan, and a column for each candidate."""

    gains: Floats  # the share of the scan's sum of squares that it could remove
    strains: Floats


class Screen:
    def __init__(self, templates: list[Template], scans: list[Scan], largest_strain: float) -> None:
        self.templates = templates
        beam = scans[0].beam
        ends = np.log(beam.convert_axis_to_q(np.array([scan.axis[[0, -1]] for scan in scans])))
        low, high = ends[:, 0].min(), ends[:, 1].max()
        width = float(np.median([scan.width for scan in scans]))
        far = np.exp([0.3 * low + 0.7 * high])  # lines are sharper in log q towards the high end
        self._step = max(width / beam.compute_strain_sensitivity(far)[0], _FINEST) / _STEPS_A_WIDTH
        self._reach = int(np.ceil(largest_strain / self._step))
        self._edges = np.arange(low, high + self._step, self._step)
        grid = self._edges[0] + self._step * (
            0.5 + np.arange(-self._reach, len(self._edges) - 1 + self._reach)
        )
        self._atoms = np.zeros((len(templates), len(grid)), dtype=np.float32)
        for atom, template in zip(self._atoms, templates, strict=True):
            gain = beam.compute_strain_sensitivity(template.q)
            lines = np.column_stack(
                [template.areas / gain, np.log(template.q), np.maximum(width / gain, _FINEST)]
            )
            out, no_slopes = np.zeros((3, len(grid))), np.zeros((len(lines), 3, 0))
            add_lines(grid, lines, _ETA, 0.0, no_slopes, out)
            atom[:] = out[0] / (out[0].max() or 1)

    def only(self, templates: list[Template]) -> Screen:
        fewer = copy(self)
        fewer.templates = templates
        fewer._atoms = self._atoms[[self.templates.index(template) for template in templates]]
        return fewer

    def hints(self, scans: list[Scan], residuals: list[Floats], spread: float) -> Hints:
        """`residuals` are weighted. A strain large beside `spread` must gain more.

        With weights w, a candidate's pattern a at one strain takes (Σ w a r)² / Σ w² a² off the
        sum of squares of a residual r, if its scale comes out positive.
        """
        strains = self._step * np.arange(-self._reach, self._reach + 1)
        doubt = 1 + _DOUBT * np.log1p((strains[:, None] / spread) ** 2)
        squares, best = self._atoms**2, Hints(*np.zeros((2, len(scans), len(self.templates))))
        for row, (scan, residual) in enumerate(zip(scans, residuals, strict=True)):
            pulls = self._at_each_strain(scan, residual * scan.weights) @ self._atoms.T
            sizes = self._at_each_strain(scan, scan.weights**2) @ squares.T
            gains = np.maximum(pulls, 0) ** 2 / (sizes + 1e-9) / (scan.total * doubt)
            best.gains[row] = gains.max(axis=0)
            best.strains[row] = np.where(best.gains[row] > 0, strains[gains.argmax(axis=0)], 0)
        return best

    def _at_each_strain(self, scan: Scan, values: Floats) -> Floats:
        """A row for each strain: the binned values, slid along the candidates' longer grid."""
        binned, margin = self._binned(scan, values), np.zeros(2 * self._reach, np.float32)
        padded = np.concatenate([margin, binned, margin])
        return sliding_window_view(padded, self._atoms.shape[1])[::-1].copy()

    def _binned(self, scan: Scan, values: Floats) -> Floats:
        """The sum of the values in each step of log q."""
        bounds = np.interp(
            self._edges,
            np.log(scan.beam.convert_axis_to_q(scan.axis)),
            np.arange(len(values)) + 0.5,
        )
        sums = np.interp(bounds, np.arange(len(values) + 1), np.append(0, np.cumsum(values)))
        return np.diff(sums).astype(np.float32)
