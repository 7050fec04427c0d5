"""The names of kernels, acquisition functions and back ends, available without loading NumPy."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from aml.core.errors import InputError


def list_plugin_names(package: str, *, first: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the names of the modules in `package`, without importing any of them.

    Modules that start with an underscore are skipped. The names in `first` lead, in that order, and
    the others follow alphabetically.
    """
    spec = find_spec(package)
    assert spec is not None, package
    modules = pkgutil.iter_modules(spec.submodule_search_locations)
    names = {module.name for module in modules if not module.name.startswith("_")}
    return (*first, *sorted(names.difference(first)))


CLASSICAL_KERNEL_NAMES = list_plugin_names("aml.kernels.classical", first=("rbf", "cosine"))
KERNEL_NAMES = ("quantum", "projected", *CLASSICAL_KERNEL_NAMES)
ACQUISITION_NAMES = tuple(
    name.replace("_", "-")
    for name in list_plugin_names(
        "aml.acquisition.functions", first=("entropy", "random", "space_filling")
    )
)


@dataclass(frozen=True)
class BackendSpec:
    """What a back end's name implies. `title` keeps an emulator from passing for hardware."""

    title: str
    is_noisy: bool = True
    is_remote: bool = False  # its entries are jobs, each of which is stored and never repeated
    is_hardware: bool = False  # and they are billed


_BACKEND_SPECS = {
    "exact": BackendSpec("exact", is_noisy=False),
    "aria": BackendSpec("aria (emulated)"),
    "ionq:simulator": BackendSpec("ionq:simulator (cloud simulator)", is_remote=True),
}


def get_backend_spec(name: str) -> BackendSpec:
    if str(name) in _BACKEND_SPECS:
        return _BACKEND_SPECS[name]
    if str(name).startswith("ionq:"):
        return BackendSpec(name, is_remote=True, is_hardware=name.startswith("ionq:qpu"))
    raise InputError(
        f"Unknown back end {name!r}. Choose from: {', '.join(_BACKEND_SPECS)}, ionq:qpu.forte-1."
    )


def format_backend_name(name: str) -> str:
    """Return the title of a back end. A classical kernel's name is returned unchanged."""
    return _BACKEND_SPECS[name].title if name in _BACKEND_SPECS else name
