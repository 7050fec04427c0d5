"""Fit a few crystal phases to one scan, by Levenberg-Marquardt.

A phase's line k lies at q₀ₖ·exp(−Σⱼ Gₖⱼ εⱼ), where ε are the strains of its cell edges. Its area is
s·A₀ₖ·exp(−2B(q/4π)² + Σⱼ Tₖⱼ tⱼ), with B an extra thermal factor and t the texture. Its width is
w·√(1 + (m·g(q)/ḡ)²) on the axis, where g is how far a strain moves it. The phases share the lines'
shape, Kα₂'s strength and the height error. The background is projected out. Weak Gaussian priors
hold whatever the scan does not settle.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.phases.candidate_fit.peak_shapes import add_lines
from aml.phases.candidate_fit.scan import Scan
from aml.phases.candidate_fit.template import Template

# A phase's parameters. Its edges' own strains, and then its texture, follow.
SCALE, STRAIN, LOG_WIDTH, LOG_GROWTH, THERMAL, MORE = range(6)
# The scan's parameters, where they start, how far they are expected to move, and their bounds.
ETA, SKEW, SECOND_LINE, HEIGHT = range(4)
_SHARED = np.array([0.3, 0.0, 0.25, 0.0])
_SHARED_SPREAD = np.array([0.3, 0.1, 0.3, 1.0])
_SHARED_BOUNDS = np.array([[0, -0.5, 0, -np.inf], [1, 0.5, 0.55, np.inf]])
_WIDENING = 3.0  # a phase's lines are within this factor of the scan's typical width
_INDEPENDENT = 300  # a misfit is mostly the model's, so a scan counts as no more points than this
_UNDER = 0.05  # of a phase's tallest peak: where it is lower, other misfits would drown its own
_MOST_TOGETHER = 0.9  # correlation of neighbouring residuals; nearer 1, an error has no bound
# A phase's log width, log growth and B (Å²). Past their bounds, peaks would mimic a background.
_WIDTH_SPREAD, _GROWTH_SPREAD, _USUAL_GROWTH = 0.5, 1.0, -1.0
_GROWTH_BOUNDS, _THERMAL_BOUNDS = (-4, 2), (-2, 6)
_MOST_TEXTURE = 4  # in the logarithm of an area: 55 times, which all but removes a line
# Marquardt's damping, as a share of the diagonal. It falls after a gain, and rises after a loss.
_FIRST_DAMPING, _LEAST_AFTER_LOSS, _FALL, _RISE = 1e-3, 0.03, 5, 10
_MOST_STEPS, _MOST_TRIES = 30, 5  # the last try is damped to a short step down the gradient


@dataclass(frozen=True, kw_only=True)
class Freedom:
    """How far a fit may go. The spreads are the standard deviations of priors."""

    largest_strain: float
    strain: float
    edges: float = 0.0  # of each edge's strain about their common one; 0 ties them
    thermal: float = 0.5  # Å²
    texture: float = 0.0  # of the logarithm of the areas
    height: float = 0.0  # in peak widths
    tolerance: float = 0.01  # the relative gain at which it stops


class Part(NamedTuple):
    template: Template
    values: Floats
    expected_strain: float = 0.0

    @classmethod
    def guess(cls, template: Template, scale: float, strain: float, width: float) -> Part:
        return cls(template, np.array([scale, strain, np.log(width), _USUAL_GROWTH, 0.0]))


@dataclass(frozen=True, eq=False)
class Fit:
    """`curves` has each part's pattern. `misfit` is the weighted sum of squares that is left."""

    scan: Scan
    parts: list[Part]
    shared: Floats
    curves: Floats
    residual: Floats
    precision: Floats | None = None  # of the shared parameters and then each part's

    @classmethod
    def empty(cls, scan: Scan) -> Fit:
        return cls(scan, [], _SHARED, np.zeros((0, len(scan.axis))), scan.target)

    @cached_property
    def misfit(self) -> float:
        return float(self.residual @ self.residual)

    @cached_property
    def templates(self) -> list[Template]:
        return [part.template for part in self.parts]

    @cached_property
    def heights(self) -> Floats:
        return self.curves.max(axis=1, initial=0)

    @property
    def background(self) -> Floats:
        scan = self.scan
        seen, rest = scan.weights > 0, scan.values - self.curves.sum(axis=0)
        return np.interp(
            scan.axis, scan.axis[seen], rest[seen] - self.residual[seen] / scan.weights[seen]
        )

    def redrawn(self, index: int, template: Template) -> Floats:
        """A part's curve, with another template in its place."""
        values = self.parts[index].values
        return values[SCALE] * _draw(self.scan, template, values, self.shared)[0]

    def untextured(self, index: int) -> Floats:
        """A part's curve with its lines as strong as the candidate has them, on any scale."""
        template, values, _ = self.parts[index]
        plain = values[: MORE + _own_edges(template)].copy()
        plain[THERMAL] = 0
        return _draw(self.scan, template, plain, self.shared)[0]

    def share_of(self, template: Template) -> float:
        is_it = [other is template for other in self.templates]
        return float(self.heights[is_it].sum() / (self.heights.sum() or 1))

    def without(self, templates: list[Template]) -> Fit:
        """With these parts taken out, and nothing refitted."""
        kept = np.array([part.template not in templates for part in self.parts], dtype=bool)
        if kept.all():
            return self
        residual = self.residual + self.scan.whitened(self.curves[~kept].sum(axis=0))
        parts = [part for part, keep in zip(self.parts, kept, strict=True) if keep]
        return Fit(self.scan, parts, self.shared, self.curves[kept], residual)

    def unexplained_by(self, template: Template) -> float:
        """Of the misfit that there would be under a part's peaks without it, the share left.

        Noise is taken off both. A wrong phase that happens to cover a few peaks leaves much.
        """
        curve = self.curves[self.templates.index(template)]
        own = curve / (self.curves.sum(axis=0) + 1e-12)
        under = curve > _UNDER * curve.max()
        under &= own >= min(0.5, np.median(own[under]))  # not where another phase's peak is
        noise = self.scan.noise * under.mean()
        left, bare = (
            (fit.residual[under] ** 2).sum() - noise for fit in (self, self.without([template]))
        )
        return float(max(left, 0) / max(bare, left, 1e-12))

    def edge_strains(self, index: int) -> tuple[Floats, Floats]:
        """The strains of a part's a, b and c, and their standard deviations.

        The errors are scaled by the misfit, and by how strongly neighbouring residuals go together.
        """
        assert self.precision is not None
        template, values, _ = self.parts[index]
        first = len(self.shared) + sum(len(part.values) for part in self.parts[:index])
        reading = np.zeros((3, len(self.precision)))
        reading[:, first + STRAIN] = 1
        if (count := _own_edges(template)) and len(values) >= MORE + count:
            reading[:, first + MORE : first + MORE + count] = template.edges.T
        variances = np.einsum("ij,ji->i", reading, np.linalg.solve(self.precision, reading.T))
        together = np.clip(self.residual[1:] @ self.residual[:-1] / self.misfit, 0, _MOST_TOGETHER)
        scale = self.misfit / (self.scan.weights > 0).sum() * (1 + together) / (1 - together)
        return reading[:, first : first + len(values)] @ values, np.sqrt(variances * scale)


def _own_edges(template: Template) -> int:
    return len(template.edges) if len(template.edges) > 1 else 0


def _spreads(template: Template, freedom: Freedom) -> Floats:
    edges = (
        [max(freedom.edges, 1e-7)] * _own_edges(template)
        if freedom.edges or freedom.texture
        else []
    )
    texture = [freedom.texture] * template.texture[0].shape[1] if freedom.texture else []
    plain = [np.inf, freedom.largest_strain / 3, _WIDTH_SPREAD, _GROWTH_SPREAD, freedom.thermal]
    return np.array([*plain, *edges, *texture])


def _draw(scan: Scan, template: Template, values: Floats, shared: Floats) -> Floats:
    """Rows: the pattern at unit scale, then its derivatives by `shared` and by `values`."""
    beam, count = scan.beam, len(values)
    edges = _own_edges(template) if count > MORE else 0
    strain = (
        values[STRAIN] + template.leverage[:, :edges] @ values[MORE : MORE + edges]
        if edges
        else values[STRAIN]
    )
    q = template.q * np.exp(-strain)
    gain, displacement = beam.compute_strain_sensitivity(q), beam.compute_height_sensitivity(q)
    growth = (gain * (math.exp(values[LOG_GROWTH]) / scan.middle_gain)) ** 2
    by_thermal = -2 * (template.q / (40 * np.pi)) ** 2  # −2 (sin θ / λ)², in Å⁻²
    log_areas = values[THERMAL] * by_thermal
    # Columns: Kα₂'s strength, the height error, and the part's own values.
    slopes = np.zeros((len(q), 3, 2 + count))
    own = slopes[:, :, 2:]
    slopes[:, 1, 1], own[:, 1, STRAIN], own[:, 0, THERMAL] = displacement, -gain, by_thermal
    own[:, 2, LOG_WIDTH], own[:, 2, LOG_GROWTH] = 1, growth / (1 + growth)
    if edges:
        own[:, 1, MORE : MORE + edges] = -gain[:, None] * template.leverage
    if len(texture := values[MORE + edges :]):
        patterns, sphere = template.texture
        density = np.exp(sphere @ texture)
        log_areas = log_areas + patterns @ texture - np.log(density.mean())
        own[:, 0, MORE + edges :] = patterns - density @ sphere / density.sum()
    lines = np.empty((len(q), 3))
    lines[:, 0] = template.areas * np.exp(log_areas)
    lines[:, 1] = beam.convert_q_to_axis(q) + shared[HEIGHT] * displacement
    lines[:, 2] = np.exp(values[LOG_WIDTH]) * np.sqrt(1 + growth)
    if beam.doublet_ratio:
        strength = max(shared[SECOND_LINE], 1e-6)
        second, second_slopes = lines * [strength, 1, 1], slopes.copy()
        second[:, 1] += beam.convert_q_to_axis(q * beam.doublet_ratio) - beam.convert_q_to_axis(q)
        second_slopes[:, 0, 0] = 1 / strength
        lines, slopes = np.vstack([lines, second]), np.vstack([slopes, second_slopes])
    out = np.zeros((5 + count, len(scan.axis)))
    add_lines(scan.axis, lines, shared[ETA], shared[SKEW], slopes, out)
    return out


def fit_parts(scan: Scan, parts: list[Part], freedom: Freedom, shared: Floats = _SHARED) -> Fit:
    """The best fit near these starting values. No part's scale goes below zero.

    It minimises χ² + u Σ ((p − p₀) / σ)², over parameters p with priors p₀ ± σ, where u is χ² for
    one independent point.
    """
    if not parts:
        return Fit.empty(scan)
    own = [_spreads(part.template, freedom) for part in parts]
    ends = len(shared) + np.cumsum([0, *map(len, own)])
    spread = np.concatenate(
        [_SHARED_SPREAD * [1, 1, 1, max(freedom.height, 1e-6) * scan.width], *own]
    )
    values, centre = np.zeros((2, ends[-1]))
    low, high = np.full(ends[-1], -np.inf), np.full(ends[-1], np.inf)
    values[: ends[0]], centre[: ends[0]] = shared, _SHARED
    low[: ends[0]], high[: ends[0]] = _SHARED_BOUNDS
    for part, start, end in zip(parts, ends, ends[1:], strict=False):
        given = part.values[: end - start]
        values[start : start + len(given)] = given
        usual, room = np.log(scan.width), np.log(_WIDENING)
        centre[start : start + MORE] = 0, part.expected_strain, usual, _USUAL_GROWTH, 0
        low[start:end], high[start:end] = -_MOST_TEXTURE, _MOST_TEXTURE
        strains = -freedom.largest_strain, freedom.largest_strain
        bounds = (0, np.inf), strains, (usual - room, usual + room), _GROWTH_BOUNDS, _THERMAL_BOUNDS
        low[start : start + MORE], high[start : start + MORE] = zip(*bounds, strict=True)
    values = values.clip(low, high)

    def evaluate(values: Floats) -> tuple[Floats, Floats, Floats]:
        slopes, curves = (
            np.zeros((len(values), len(scan.axis))),
            np.empty((len(parts), len(scan.axis))),
        )
        for index, (part, start, end) in enumerate(zip(parts, ends, ends[1:], strict=False)):
            drawn = _draw(scan, part.template, values[start:end], values[: ends[0]])
            slopes[: ends[0]] += values[start] * drawn[1:5]
            slopes[start:end] = values[start] * drawn[5:]
            slopes[start], curves[index] = drawn[0], values[start] * drawn[0]
        return curves, scan.target - scan.whitened(curves.sum(axis=0)), slopes

    def surprise(values: Floats) -> float:
        return float((((values - centre) / spread) ** 2).sum())

    curves, residual, slopes = evaluate(values)
    damping, points = _FIRST_DAMPING, min(_INDEPENDENT, len(scan.axis))
    for _ in range(_MOST_STEPS):
        misfit = float(residual @ residual)
        unit = max(misfit, scan.noise) / points + 1e-12  # the misfit that one σ of a prior is worth
        slopes *= scan.weights
        across = slopes @ scan.basis
        precision = slopes @ slopes.T - across @ across.T + np.diag(unit / spread**2 + 1e-12)
        pull = slopes @ residual - unit * (values - centre) / spread**2
        free = ~(((values <= low) & (pull < 0)) | ((values >= high) & (pull > 0)))
        system, gain = precision[free][:, free], 0.0
        for _ in range(_MOST_TRIES):
            trial = values.copy()
            trial[free] += np.linalg.solve(system + damping * np.diag(np.diag(system)), pull[free])
            tried = evaluate(trial := trial.clip(low, high))
            gain = misfit - float(tried[1] @ tried[1]) + unit * (surprise(values) - surprise(trial))
            if gain > 0:
                values, (curves, residual, slopes), damping = trial, tried, damping / _FALL
                break
            damping = max(_RISE * damping, _LEAST_AFTER_LOSS)
        if gain < freedom.tolerance * misfit:
            break
    fitted = [
        part._replace(values=values[a:b].copy())
        for part, a, b in zip(parts, ends, ends[1:], strict=False)
    ]
    return Fit(scan, fitted, values[: ends[0]], curves, residual, precision)
