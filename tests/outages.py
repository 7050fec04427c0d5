"""An instrument that loses its beam, and a library with an amorphous region."""

from dataclasses import replace

import numpy as np

# What the detector records with no beam, given a sloping background at the library's level.
OUTAGE_SIGNALS = {
    "slope": lambda background, rng: rng.poisson(0.05 * background),
    "bright slope": lambda background, rng: rng.poisson(background),
    "smooth": lambda background, rng: 0.5 * background,
    "rounded": lambda background, rng: (0.3 * background).round(),
    "pedestal": lambda background, rng: rng.normal(10 * background[0], 3, len(background)),
    "correlated": lambda background, rng: np.convolve(
        rng.normal(background[0], 3, len(background) + 2), [0.25, 0.5, 0.25], "valid"
    ),
}


def compute_background(library):
    slope = 0.5 + np.exp(-np.linspace(0, 3, len(library.axis)))
    return np.median(library.patterns) * slope


class OutageInstrument:
    """The beam is off for the exposures whose indices are in `outage`."""

    def __init__(self, library, outage=(), signal="slope"):
        self.library, self.outage, self.signal, self.sites = (
            library,
            outage,
            OUTAGE_SIGNALS[signal],
            [],
        )

    def measure(self, site):
        index = len(self.sites)
        self.sites.append(site)
        if index not in self.outage:
            return self.library.patterns[site]
        rng = np.random.default_rng(index)
        return self.signal(compute_background(self.library), rng).astype(float)


def add_amorphous_region(library):
    """Replace the patterns of region 0 by a halo on the background."""
    rng, background = np.random.default_rng(0), compute_background(library)
    halo = background.mean() * np.exp(-0.5 * np.linspace(-4, 6, len(background)) ** 2)
    patterns = library.patterns.copy()
    for site in np.flatnonzero(library.labels == 0):
        patterns[site] = rng.poisson(background + rng.uniform(0.8, 1.2) * halo)
    return replace(library, patterns=patterns)
