"""Back ends, which compute or estimate the fidelities between quantum states."""

from pathlib import Path
from typing import Protocol

from numpy.typing import ArrayLike

from aml.core.arrays import Floats, check_integer, to_finite_array
from aml.core.registry import get_backend_spec
from aml.quantum.feature_maps import FeatureMap, make_feature_map
from aml.quantum.states import compute_exact_fidelities
from aml.store.run_store import RunStore

DEFAULT_SHOTS = 1024  # gives a kernel entry a standard error of at most 0.016


class Backend(Protocol):
    def compute_fidelities(
        self, feature_map: FeatureMap, x: Floats, y: Floats | None = None
    ) -> Floats:
        """Return the fidelity of each row of `x` with each row of `y`.

        If `y` is None, return the symmetric matrix of `x`, whose diagonal is 1.
        """


class ExactBackend:
    """A local, noiseless simulator."""

    compute_fidelities = staticmethod(compute_exact_fidelities)


def make_backend(
    name: str,
    *,
    shots: int = DEFAULT_SHOTS,
    seed: int = 0,
    max_cost: float | None = None,
    store: RunStore | None = None,
) -> Backend:
    """Create the back end called `name`.

    Only IonQ's cloud uses `max_cost`, in US dollars, and `store`, which records its jobs.
    """
    check_integer(shots, "shots")
    if not get_backend_spec(name).is_noisy:
        return ExactBackend()
    if name == "aria":
        from aml.quantum.aria_emulator import AriaEmulator

        return AriaEmulator(shots, seed)
    from aml.quantum.ionq.backend import IonQBackend

    return IonQBackend(name.removeprefix("ionq:"), shots, max_cost, store or RunStore(None))


def check_backend_access(name: str, max_cost: float | None, qubit_count: int) -> None:
    """Raise an error if a remote back end would refuse the run. A local one needs no check."""
    if get_backend_spec(name).is_remote:
        from aml.quantum.ionq.backend import validate_backend

        validate_backend(name, max_cost, qubit_count)


def fidelity_matrix(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    feature_map: str = "peters",
    backend: str = "exact",
    reps: int | None = None,
    bandwidth: float = 1.0,
    qubits: int | None = None,
    shots: int = DEFAULT_SHOTS,
    seed: int = 0,
    max_cost: float | None = None,
    store: str | Path | None = None,
) -> Floats:
    """Return |⟨φ(xᵢ)|φ(yⱼ)⟩|² for the rows of `x` and of `y`, which defaults to `x`.

    A noisy back end's entries are returned as measured, with no correction. A paid back end needs
    `max_cost` and a `store` file, which persists its jobs and results between calls.
    """
    rows = to_finite_array(x, "table of inputs", 2)
    columns = None if y is None else to_finite_array(y, "second table of inputs", 2)
    circuit = make_feature_map(
        feature_map, inputs=rows.shape[1], qubits=qubits, reps=reps, bandwidth=bandwidth
    )
    with RunStore(store) as run_store:
        estimator = make_backend(
            backend, shots=shots, seed=seed, max_cost=max_cost, store=run_store
        )
        return estimator.compute_fidelities(circuit, rows, columns)
