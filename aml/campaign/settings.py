"""A run's settings. All but the objective are fixed when the run is created."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from aml.acquisition.routing import Stage
from aml.acquisition.scoring import ACQUISITIONS
from aml.core import limits
from aml.core.arrays import Ints, check_choice, check_integer, check_positive, to_finite_array
from aml.core.errors import InputError
from aml.core.library import Sites
from aml.core.registry import KERNEL_NAMES, BackendSpec, get_backend_spec
from aml.diffraction.preparation import Ranges
from aml.kernels.pattern_kernel import CLASSICAL_KERNELS, PatternKernel
from aml.mapping.default_method import DefaultMethod
from aml.mapping.pipeline import MappingMethod
from aml.mapping.published_method import PublishedMethod
from aml.quantum.backends import DEFAULT_SHOTS, Backend
from aml.quantum.feature_maps import FEATURE_MAPS, FeatureMap, make_feature_map
from aml.quantum.states import check_state_memory

# The landmark approximation works best with a narrower kernel, whose entries differ by more than
# the shot noise.
_FRUGAL_BANDWIDTH_FACTOR = 1.7
OBJECTIVE_SETTINGS = ("maximise", "minimise", "within")  # these can change during a run
METHODS = {"default": DefaultMethod(), "published": PublishedMethod()}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that `Campaign` takes as keywords. `docs/api.md` describes each."""

    method: str = "default"
    kernel: str = "quantum"
    backend: str = "exact"
    phases: int | Literal["auto"] = "auto"
    seed: int = 0
    acquisition: str = "entropy"
    threshold: float = 0.04
    exclude: tuple[int, ...] = ()
    exclude_ranges: Ranges = ()
    feature_map: str = "peters"
    qubits: int | None = None
    reps: int | None = None
    bandwidth: float | None = None
    weights: tuple[float, ...] | None = None
    shots: int = DEFAULT_SHOTS
    frugal: bool | None = None
    exposure: float | None = None  # seconds per site
    stage_speed: float | None = None  # in the unit of the sites' x and y, per second
    maximise: str | None = None
    minimise: str | None = None
    within: str | None = None  # a crystal phase, or "site ID" for the region that holds that site

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_choice(self.kernel, "kernel", KERNEL_NAMES)
        check_choice(self.acquisition, "acquisition", ACQUISITIONS)
        check_choice(self.feature_map, "feature map", FEATURE_MAPS)
        if self.backend_spec.is_noisy and self.kernel != "quantum":
            raise InputError(
                f"The {self.backend} back end is for the quantum kernel, not for {self.kernel}."
            )
        if self.phases != "auto":
            self._set_fields(phases=check_integer(self.phases, 'phases, if not "auto",'))
            limits.check_limit(self.phases, limits.MAX_PHASES, "phases")
        self._set_fields(
            seed=check_integer(self.seed, "seed", 0),
            shots=check_integer(self.shots, "shots"),
            threshold=check_positive(self.threshold, "threshold", allow_zero=True),
            exclude=tuple(
                sorted({check_integer(site, "An excluded site", 0) for site in self.exclude})
            ),
            exclude_ranges=tuple(map(_check_range, self.exclude_ranges)),
        )
        for name in ("exposure", "stage_speed"):
            if (value := getattr(self, name)) is not None:
                self._set_fields(**{name: check_positive(value, "The " + name.replace("_", " "))})
        if self.stage_speed and not self.exposure:
            raise InputError(
                "A stage speed needs the exposure too, to compare travel time with it."
            )
        self._check_objective()
        self.check_method()
        if self.frugal is None:
            self._set_fields(frugal=self.backend_spec.is_hardware)
        circuit = self.circuit
        self._set_fields(qubits=circuit.qubits, reps=circuit.reps, bandwidth=circuit.bandwidth)
        check_state_memory(circuit, 1)
        if self.weights is not None:
            self._set_fields(
                weights=tuple(to_finite_array(self.weights, "list of weights", 1).tolist())
            )
            if len(self.weights) != circuit.inputs:
                raise InputError(
                    f"There are {len(self.weights)} weights for {circuit.inputs} circuit inputs."
                )

    def _check_objective(self) -> None:
        for name in (self.maximise, self.minimise):
            if name is not None and not (isinstance(name, str) and name.strip()):
                raise InputError(
                    f"maximise or minimise must be a property name such as 'kerr', not {name!r}."
                )
        if self.maximise and self.minimise:
            raise InputError("Maximise one property or minimise one, not both.")
        if self.within is not None:
            if not self.objective:
                raise InputError(
                    f"Only a search can have within={self.within!r}. Set maximise or minimise."
                )
            self._set_fields(within=str(self.within))

    @property
    def objective(self) -> str | None:
        """The property to maximise or minimise, as the user spelled it."""
        return self.maximise or self.minimise

    def check_method(self, *, has_prior: bool = False) -> None:
        """Raise an error for settings that the mapping method cannot use."""
        method = self.mapping_method
        if self.fixed_phase_count and self.fixed_phase_count < method.min_phase_count:
            raise InputError(
                f"The {method.title} needs at least {method.min_phase_count} phases, not"
                f" phases={self.phases}."
            )
        if not method.is_plain_classifier:
            return
        unsupported_options = {
            f"the {self.acquisition} acquisition": self.acquisition != "entropy",
            "a property to seek": self.objective,
            "a stage speed": self.stage_speed,
            "a prior": has_prior,
        }
        if given_options := [name for name, is_given in unsupported_options.items() if is_given]:
            raise InputError(
                f"The {method.title} chooses sites by its classifier's entropy alone, so it cannot "
                f"use {' or '.join(given_options)}. Remove that option, or use the default method."
            )

    def describe_method_limits(self) -> str | None:
        return self.mapping_method.describe_limits(self.fixed_phase_count)

    def _set_fields(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    def backend_spec(self) -> BackendSpec:
        return get_backend_spec(self.backend)

    @property
    def mapping_method(self) -> MappingMethod:
        return METHODS[self.method]

    @cached_property
    def circuit(self) -> FeatureMap:
        bandwidth = self.bandwidth
        if bandwidth is None and self.frugal:
            bandwidth = round(
                FEATURE_MAPS[self.feature_map].default_bandwidth * _FRUGAL_BANDWIDTH_FACTOR, 4
            )
        return make_feature_map(
            self.feature_map, qubits=self.qubits, reps=self.reps, bandwidth=bandwidth
        )

    def get_allowed_sites(self, site_count: int) -> Ints:
        if self.exclude and (max(self.exclude) >= site_count or len(self.exclude) == site_count):
            raise InputError(
                f"exclude must contain indices below {site_count} and leave at least one site, "
                f"but it has {len(self.exclude)} indices up to {max(self.exclude)}."
            )
        return np.setdiff1d(np.arange(site_count), self.exclude)

    def build_stage(self, sites: Sites) -> Stage | None:
        """Return the model of exposure and travel times, or None without an exposure."""
        if self.exposure is None:
            return None
        if self.stage_speed is None:
            return Stage(self.exposure)
        if sites.coordinates is None:
            raise InputError(
                "A stage speed needs each site's stage position, and these sites have none. "
                "Add columns x and y to their table, or give only the exposure."
            )
        positions = to_finite_array(sites.coordinates, "table of x and y", 2)
        if positions.shape[1] != 2:
            raise InputError(f"A stage moves in x and y, not in {positions.shape[1]} coordinates.")
        return Stage(self.exposure, self.stage_speed, positions)

    def build_pattern_kernel(self, backend: Backend) -> PatternKernel:
        return PatternKernel(self.kernel, self.circuit, backend, self.weights)

    @property
    def kernel_title(self) -> str:
        title = f"{self.kernel} kernel"
        if self.kernel not in CLASSICAL_KERNELS:
            title = f"{self.qubits}-qubit {title}, {self.backend_spec.title}"
        return ", ".join(filter(None, [title, self.mapping_method.title]))

    @property
    def fixed_phase_count(self) -> int | None:
        return None if self.phases == "auto" else self.phases


def _check_range(bounds: Any) -> tuple[float, float]:
    values = to_finite_array(bounds, "excluded range", 1)
    if len(values) != 2 or values[0] >= values[1]:
        raise InputError(f"An excluded range must be (low, high) with low < high, not {bounds!r}.")
    return float(values[0]), float(values[1])


def normalize_setting_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Rename the keys `maximize` and `minimize` to the field names of `Settings`."""
    spellings = {"maximize": "maximise", "minimize": "minimise"}
    return {spellings.get(name, name): value for name, value in settings.items()}
