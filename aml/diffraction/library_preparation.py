"""Prepare every pattern of a fully measured library."""

from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats, Ints, sample_indices
from aml.core.errors import InputError, Parameter
from aml.core.library import Library
from aml.core.progress import track_progress
from aml.diffraction.preparation import Preparation, Ranges
from aml.diffraction.quality import flag_sites
from aml.diffraction.substrate import find_substrate_ranges

_SUBSTRATE_SAMPLE_SCANS = 40  # scans sampled to detect substrate peaks


class PreparedLibrary(NamedTuple):
    preparation: Preparation
    sites: Ints  # indices of the sites with a valid scan
    prepared: Floats  # one encoded pattern for each of `sites`
    flags: dict[int, str]


def prepare_library(library: Library, sites: Ints, excluded: Ranges = ()) -> PreparedLibrary:
    """Flag invalid scans among `sites`, exclude substrate peaks, and encode the valid scans."""
    preparation = Preparation(library.axis, excluded)
    is_included = preparation.get_included_mask(library.axis)
    flags = flag_sites(library, sites, is_included)
    valid_sites = sites[~np.isin(sites, list(flags))]
    if not len(valid_sites):
        raise InputError(
            t"Every scan is {' or '.join(sorted(set(flags.values())))}. If a substrate peak "
            t"saturates the detector, exclude it with {Parameter('exclude_range')}."
        )
    patterns = track_progress([library.patterns[site] for site in valid_sites], "Preparing scans")
    sampled_signals = [
        preparation.extract_signal(library.patterns[site])
        for site in sample_indices(valid_sites, _SUBSTRATE_SAMPLE_SCANS, 0)
    ]
    preparation = preparation.exclude_ranges(find_substrate_ranges(preparation, sampled_signals))
    return PreparedLibrary(
        preparation, valid_sites, np.array([*map(preparation.encode, patterns)]), flags
    )
