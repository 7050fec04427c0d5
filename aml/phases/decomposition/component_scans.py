"""Put a library's scans, less their backgrounds, on the grid where components are learned."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from aml.core.arrays import Floats, Ints
from aml.core.library import Library
from aml.diffraction.preparation import Preparation
from aml.diffraction.signal_extraction import Signal
from aml.phases.decomposition.component_grid import Grid
from aml.phases.decomposition.unmixing import Scans
from aml.structures.beam_geometry import BeamGeometry

_WIDEST_RANGE = 20  # of q. Below that is the direct beam, where a strain moves nothing
_CLEAR = 20  # σ of the noise: a peak below that adds little to the background's own noise
_FAINT = 0.2  # of the tallest peak: points count as in counting statistics, down to this height
_TYPICAL = 0.4  # quantile of the tall peaks' widths, below the median since blends are wider


@dataclass(frozen=True, eq=False)
class Reader:
    """Puts a library's scans on the grid. `q` is only in proportion to q unless `is_absolute`."""

    library: Library
    preparation: Preparation

    @property
    def is_absolute(self) -> bool:
        return self.library.unit in ("q_nm", "q_A") or self.library.wavelength is not None

    def q(self, positions: Floats) -> Floats:
        if self.is_absolute:
            return BeamGeometry.from_axis(
                self.library.unit, self.library.wavelength
            ).convert_axis_to_q(positions)
        return np.sin(np.radians(positions / 2)) if self.library.unit else positions

    def signals(self, sites: Ints) -> dict[int, Signal]:
        """Of those sites that show a peak."""
        found = {
            int(site): self.preparation.extract_signal(self.library.patterns[site])
            for site in sites
        }
        return {site: signal for site, signal in found.items() if len(signal.peaks)}

    def grid(self, signals: list[Signal]) -> Grid:
        places, _, widths = np.vstack([signal.peaks[:3] for signal in signals]).T
        width = np.quantile(self.q(places + widths / 2) - self.q(places - widths / 2), _TYPICAL)
        low, high = self.q(np.array(self.preparation.span))
        return Grid(max(low, high / _WIDEST_RANGE), high, float(width) / np.sqrt(8 * np.log(2)))

    def scans(self, grid: Grid, signals: list[Signal]) -> Scans:
        rows = []
        for signal in signals:
            q = self.q(signal.axis)
            even = np.linspace(q[0], q[-1], 2 * len(q))
            blurred = gaussian_filter1d(
                np.interp(even, q, signal.values), grid.blur / (even[1] - even[0])
            )
            values = np.interp(grid.q, even, blurred) / signal.max_height
            known = np.interp(grid.q, q, signal.is_valid) > 0.5
            noise = np.sqrt(2 * np.mean(values.clip(max=0) ** 2))
            floor = _FAINT * abs(values).max() + _CLEAR * noise + 1e-9
            weights = known / np.sqrt(values.clip(0) + floor)
            weights /= np.linalg.norm(values * weights) or 1
            # Noise is as often below the background as above it, and peaks never are.
            rows.append((values, weights, 2 * ((values.clip(max=0) * weights) ** 2).sum()))
        values, weights, noise = map(np.array, zip(*rows, strict=True))
        sites = self.library.sites
        most = len(sites.elements) if sites.is_mixture else 3
        return Scans(grid, values.astype(np.float32), weights.astype(np.float32), noise, most)
