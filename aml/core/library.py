"""A materials library: its sites, patterns, labels and properties."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from aml.core import limits
from aml.core.arrays import Floats, to_finite_array, to_nan_masked_array
from aml.core.errors import InputError

Unit = Literal["2theta", "q_nm", "q_A"]
AXIS_TITLES: dict[str | None, str] = {
    "2theta": "2θ (°)",
    "q_nm": "q (nm⁻¹)",
    "q_A": "q (Å⁻¹)",
    None: "2θ or q",
}
MIN_PATTERN_POINTS = 3  # the fewest that can show a peak
MIN_AXIS_COVERAGE = (
    0.95  # fraction of the axis range; a scan that covers less may lack a whole peak
)
_COMPOSITION_SUM_TOLERANCE = (
    0.1  # relative error in the sum of an unnormalised composition analysis
)

SIMULATED_NOTE = (
    "The patterns are simulated. For the measured Fe-Ga-Pd library, run `aml fetch` with a network."
)


def format_axis_title(unit: Unit | None = None, wavelength: float | None = None) -> str:
    return AXIS_TITLES[unit] + (f", λ = {wavelength:.5g} Å" if wavelength else "")


def is_short_scan(intensity: Floats, axis: Floats | None = None) -> bool:
    """Return whether the finite points cover too little of `axis`, by default evenly spaced."""
    positions = np.arange(len(intensity)) if axis is None else axis
    finite_positions = positions[np.isfinite(intensity)]
    return bool(
        len(finite_positions) and np.ptp(finite_positions) < MIN_AXIS_COVERAGE * np.ptp(positions)
    )


@dataclass(frozen=True, eq=False)
class Pattern:
    """One scan, with NaN at masked points.

    `unit` and `wavelength` (Å) are None if the file does not declare them.
    """

    axis: Floats
    intensity: Floats
    unit: Unit | None = None
    wavelength: float | None = None

    def trim_masked_ends(self) -> Pattern:
        """Drop the masked ends if they make the scan short: it then covers a smaller range."""
        finite_indices = np.flatnonzero(np.isfinite(self.intensity))
        if len(finite_indices) == len(self.axis):
            return self
        if len(finite_indices) < MIN_PATTERN_POINTS or not is_short_scan(self.intensity, self.axis):
            return self
        finite_span = slice(finite_indices[0], finite_indices[-1] + 1)
        return replace(self, axis=self.axis[finite_span], intensity=self.intensity[finite_span])


@dataclass(frozen=True, eq=False)
class Sites:
    """The positions at which a library can be measured.

    `compositions` is N×E, with one column for each of `elements`. A wafer known only by position
    has the columns x and y. `ids` and `coordinates` (N×2) are copied to every output.
    """

    compositions: Floats
    elements: tuple[str, ...] = ()
    ids: tuple[str, ...] | None = None
    coordinates: Floats | None = None

    def __post_init__(self) -> None:
        compositions = to_finite_array(self.compositions, "composition table", 2)
        site_count, column_count = compositions.shape
        limits.check_limit(site_count, limits.MAX_SITES, "sites")
        elements = tuple(self.elements) or tuple(f"c{column + 1}" for column in range(column_count))
        if len(elements) != column_count:
            raise InputError(
                f"elements has {len(elements)} names, but compositions has {column_count} columns."
            )
        for name, column in (("ids", self.ids), ("coordinates", self.coordinates)):
            if column is not None and len(column) != site_count:
                raise InputError(f"There are {len(column)} {name} for {site_count} sites.")
        object.__setattr__(self, "compositions", compositions)
        object.__setattr__(self, "elements", elements)

    def __len__(self) -> int:
        return len(self.compositions)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The ids, or else the row indices as strings."""
        return self.ids or tuple(str(site) for site in range(len(self)))

    @cached_property
    def is_mixture(self) -> bool:
        """Whether the columns are fractions with a constant sum, rather than plain coordinates."""
        totals = self.compositions.sum(axis=1)
        # A column of large values, such as a temperature, makes the sum's relative variation small.
        # So the columns must also compensate for each other, or sum to 1 or 100.
        columns_compensate = np.ptp(totals) <= np.ptp(self.compositions, axis=0).max() / 2
        is_normalized = np.isclose(
            np.median(totals), (1, 100), rtol=_COMPOSITION_SUM_TOLERANCE
        ).any()
        has_constant_sum = np.ptp(totals) <= _COMPOSITION_SUM_TOLERANCE * totals.max() and (
            columns_compensate or is_normalized
        )
        return bool(len(self.elements) > 1 and self.compositions.min() >= 0 and has_constant_sum)

    @cached_property
    def fingerprint(self) -> str:
        return _compute_digest("\n".join(self.names), self.compositions)

    def columns(self) -> dict[str, NDArray[np.generic] | tuple[str, ...]]:
        """Return the columns that identify a site in an output table."""
        table: dict[str, NDArray[np.generic] | tuple[str, ...]] = {"site": np.arange(len(self))}
        if self.ids is not None:
            table["id"] = self.ids
        if self.coordinates is not None:
            table["x"], table["y"] = self.coordinates.T
        return table | dict(zip(self.elements, self.compositions.T, strict=True))

    def describe(self, site: int) -> str:
        """Return one site as a line of text, such as `A7 (Fe 0.82, Ga 0.13, Pd 0.05)`."""
        values = dict(zip(self.elements, self.compositions[site], strict=True))
        if self.coordinates is not None:
            values |= dict(zip("xy", self.coordinates[site], strict=True))
        details = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        return f"{self.names[site]} ({details})"


@dataclass(frozen=True, eq=False)
class Library:
    """Sites with one pattern each: `patterns` is N×M on `axis`.

    `labels` (numbers or strings) are used only for scoring. `origin` says whether the patterns were
    measured or computed. `properties` holds other per-site values, by name. `matched_by` is the
    method that paired patterns with sites, and `files` is each pattern's source file. `unit` and
    `wavelength` (Å) are None if the files do not declare them. NaN in `patterns` is a masked point,
    or a part of the axis that a short scan does not cover. A site with no scan is all NaN.
    """

    name: str
    sites: Sites
    axis: Floats
    patterns: Floats
    labels: NDArray[np.generic] | None = None
    unit: Unit | None = None
    origin: Literal["measured", "synthetic", "simulated"] = "measured"
    credit: str = ""
    properties: dict[str, Floats] = field(default_factory=dict)
    matched_by: str = "order"
    files: tuple[str, ...] = ()
    wavelength: float | None = None
    solved_by: str = ""  # the program that produced the labels, if they are not ground truth
    notes: tuple[str, ...] = ()  # how the files were read
    # The reason for skipping each file or scan.
    passed_over: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.patterns.shape != (len(self.sites), len(self.axis)):
            raise InputError(
                f"patterns has the shape {self.patterns.shape}, but must have one row for each of "
                f"{len(self.sites)} sites and one column for each of {len(self.axis)} axis values."
            )
        if np.isinf(self.patterns).any():
            object.__setattr__(self, "patterns", to_nan_masked_array(self.patterns, "patterns", 2))
        if self.labels is not None and len(self.labels) != len(self.sites):
            raise InputError(f"There are {len(self.labels)} labels for {len(self.sites)} sites.")

    @property
    def compositions(self) -> Floats:
        return self.sites.compositions

    @property
    def elements(self) -> tuple[str, ...]:
        return self.sites.elements

    @property
    def title(self) -> str:
        """The name, annotated if the patterns were not measured or a program made the labels."""
        if self.solved_by:
            return f"{self.name} (labels by {self.solved_by})"
        is_origin_evident = self.origin == "measured" or self.origin in self.name.lower()
        return self.name if is_origin_evident else f"{self.name} ({self.origin})"

    @property
    def simulation_note(self) -> dict[str, str]:
        """The note that a summary must include for a simulated library."""
        return {"note": SIMULATED_NOTE} if self.origin == "simulated" else {}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data, to check that a resumed run is given the same library."""
        return _compute_digest(self.sites.fingerprint, self.axis, self.patterns)

    def pattern(self, site: int) -> Pattern:
        """Return the site's scan, over the range that was measured."""
        return Pattern(
            self.axis, self.patterns[site], self.unit, self.wavelength
        ).trim_masked_ends()

    def has_short_scan(self, site: int) -> bool:
        return is_short_scan(self.patterns[site], self.axis)

    def is_unmeasured(self, site: int) -> bool:
        """Return whether the site has no scan."""
        return bool(np.isnan(self.patterns[site]).all())

    def properties_at(self, site: int) -> dict[str, float]:
        """Return the properties that have a finite value at `site`."""
        values = {name: float(column[site]) for name, column in self.properties.items()}
        return {name: value for name, value in values.items() if np.isfinite(value)}


def _compute_digest(text: str, *arrays: Floats) -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def has_only_positions(sites: Sites) -> bool:
    """Return whether the sites' only columns are their x and y positions on the wafer."""
    return tuple(name.lower() for name in sites.elements) == ("x", "y")


def format_system_name(sites: Sites) -> str:
    """Return a name such as `Fe-Ga-Pd`, `T series` for other columns, or `Wafer` for positions."""
    if has_only_positions(sites):
        return "Wafer"
    if all(re.fullmatch(r"c\d+", name) for name in sites.elements):  # the table had no header
        return "Library"
    joined = "-".join(sites.elements)
    return joined if sites.is_mixture else f"{joined} series"
