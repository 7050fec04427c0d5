"""Feature maps, one in each module. Every simulator and circuit is built from a map's gate list.

To add a feature map, add a module that sets `FEATURE_MAP` to a `FeatureMap` subclass. The module's
name is then a value of `feature_map=` and `--feature-map`, unless it starts with an underscore.
"""

from importlib import import_module

from aml.core import limits
from aml.core.arrays import check_choice, check_integer, check_positive
from aml.core.errors import InputError
from aml.core.registry import list_plugin_names
from aml.quantum.feature_maps._base import FeatureMap
from aml.quantum.feature_maps.peters import Peters

__all__ = ["FEATURE_MAPS", "FeatureMap", "Peters", "make_feature_map"]

FEATURE_MAPS: dict[str, type[FeatureMap]] = {
    name: import_module(f"{__name__}.{name}").FEATURE_MAP
    for name in list_plugin_names(__name__, first=("peters", "zz", "product", "hea"))
}


def make_feature_map(
    name: str = "peters",
    *,
    inputs: int | None = None,
    qubits: int | None = None,
    reps: int | None = None,
    bandwidth: float | None = 1.0,
) -> FeatureMap:
    """Create the feature map called `name`, sized by `inputs`, `qubits` or both.

    If both are None, or `bandwidth` is None, the map's default for diffraction patterns applies.
    """
    map_class = FEATURE_MAPS[check_choice(name, "feature map", FEATURE_MAPS)]
    reps = map_class.default_reps if reps is None else check_integer(reps, "reps")
    limits.check_limit(reps, limits.MAX_LAYERS, "layers")
    inputs_per_qubit = map_class.count_inputs_per_qubit(reps)
    if qubits is None:
        qubits = map_class.default_qubits if inputs is None else -(-inputs // inputs_per_qubit)
    limits.check_limit(check_integer(qubits, "qubits"), limits.MAX_QUBITS, "qubits")
    inputs = inputs_per_qubit * qubits if inputs is None else check_integer(inputs, "inputs")
    if not map_class.accepts_input_count(inputs, qubits, reps):
        raise InputError(
            f"The {name} feature map takes {inputs_per_qubit} inputs per qubit, so "
            f"{inputs_per_qubit * qubits} for qubits={qubits}, but the input count is {inputs}."
        )
    bandwidth = map_class.default_bandwidth if bandwidth is None else bandwidth
    return map_class(qubits, inputs, reps, check_positive(bandwidth, "bandwidth"))
