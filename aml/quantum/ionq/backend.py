"""The IonQ back end: selects the circuits to submit and enforces the cost limit."""

import logging
import re
from functools import cached_property
from itertools import combinations, product

import numpy as np

from aml.core.arrays import Floats, check_positive
from aml.core.errors import BackendError, CostLimitError, InputError, Parameter
from aml.quantum.circuits import build_inversion_test
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.ionq import payload
from aml.quantum.ionq.client import (
    IonQClient,
    RequestRejectedError,
    UnknownOutcomeError,
    make_retired_error,
)
from aml.quantum.ionq.identity import assign_state_ids, generate_format_1_names, make_circuit_name
from aml.quantum.ionq.jobs import JobTracker
from aml.quantum.ionq.payload import WireCircuit
from aml.quantum.ionq.prices import FREE_ALTERNATIVE_NOTE
from aml.store.run_store import RunStore

_MAX_ATTEMPTS = 3  # submissions of a failing circuit in one call
log = logging.getLogger(__name__)


def validate_backend(backend: str, max_cost: float | None, qubit_count: int) -> IonQClient:
    """Validate `backend`, `max_cost`, the API key and the qubit count before any scan is made."""
    target = backend.removeprefix("ionq:")
    if not re.fullmatch(r"simulator(:[\w-]+)?|qpu\.[\w-]+", target):
        raise InputError(f"Unknown back end {backend!r}. Try ionq:simulator or ionq:qpu.forte-1.")
    if target.startswith(("qpu.aria", "qpu.harmony")):
        raise make_retired_error(target)
    if target.startswith("qpu") and max_cost is None:
        raise BackendError(
            t"{backend} costs money, so it needs {Parameter('max_cost')} (US dollars for the whole "
            t"run); {Parameter('dry_run')} gives the price. {FREE_ALTERNATIVE_NOTE}"
        )
    if max_cost is not None:
        check_positive(max_cost, "The cost limit", allow_zero=True)
    service = IonQClient()
    service.check_key()
    service.check_machine(target.partition(":")[0], qubit_count)
    return service


class IonQBackend:
    """`target` is `simulator`, `simulator:<noise model>` or a machine such as `qpu.forte-1`."""

    def __init__(self, target: str, shots: int, max_cost: float | None, store: RunStore) -> None:
        self._target, self._shots, self._max_cost = target, shots, max_cost
        self._store, self._ledger = store, store.ledger
        self._is_paid = not target.startswith("simulator")
        self._qubit_count = 1

    def compute_fidelities(
        self, feature_map: FeatureMap, x: Floats, y: Floats | None = None
    ) -> Floats:
        rows = x if y is None else np.vstack([x, y])
        state_ids = assign_state_ids(self._store, feature_map, rows)
        x_indices, y_indices = range(len(x)), range(len(x), len(rows))
        pairs, names = {}, {}
        for i, j in combinations(x_indices, 2) if y is None else product(x_indices, y_indices):
            if state_ids[i] != state_ids[j]:  # U†U would compile to nothing
                name = make_circuit_name(
                    feature_map, self._target, self._shots, (state_ids[i], state_ids[j])
                )
                names[i, j if y is None else j - len(x)] = name
                pairs[name] = rows[[i, j]]
        results = self._fetch_results(feature_map, pairs)
        matrix = np.ones((len(x), len(x if y is None else y)))
        for cell, name in names.items():
            matrix[cell] = results[name]
        return np.minimum(matrix, matrix.T) if y is None else matrix

    @cached_property
    def _job_tracker(self) -> JobTracker:
        service = validate_backend(f"ionq:{self._target}", self._max_cost, self._qubit_count)
        if self._is_paid:
            if self._store.path is None:
                raise BackendError(
                    f"ionq:{self._target} needs a store to record billed results; pass store=PATH."
                )
            log.warning("%s The limit is $%s.", FREE_ALTERNATIVE_NOTE, f"{self._max_cost:,.2f}")
        return JobTracker(self._ledger, service)

    def _load_results(self, feature_map: FeatureMap, pairs: dict[str, Floats]) -> dict[str, float]:
        """Return the stored results for `pairs`, under current or format 1 circuit names."""
        results, format_1_results = {}, self._ledger.get_format_1_results()
        for name, pair in pairs.items():
            result = self._ledger.get_result(name)
            if result is None and format_1_results:
                aliases = generate_format_1_names(feature_map, self._target, self._shots, pair)
                result = next(
                    (format_1_results[alias] for alias in aliases if alias in format_1_results),
                    None,
                )
            if result is not None:
                results[name] = result
        return results

    def _fetch_results(self, feature_map: FeatureMap, pairs: dict[str, Floats]) -> dict[str, float]:
        results: dict[str, float] = {}

        def find_missing_names() -> list[str]:
            unresolved_pairs = {name: pair for name, pair in pairs.items() if name not in results}
            results.update(self._load_results(feature_map, unresolved_pairs))
            return [name for name in unresolved_pairs if name not in results]

        if not find_missing_names():
            return results
        self._qubit_count = feature_map.qubits
        self._job_tracker.collect_open_jobs()  # an earlier process's jobs must not be resubmitted
        failed_attempts = 0
        while names := find_missing_names():
            circuits = [
                payload.serialise_circuit(name, build_inversion_test(feature_map, *pairs[name]))
                for name in names
            ]
            self._estimate_within_limit(
                circuits
            )  # check the total first: a partial row is unusable
            # Results are matched by name. Until the service is known to echo names, each job has
            # one circuit, so that its result is unambiguous.
            names_are_echoed = self._ledger.names_are_echoed
            selected_circuits = circuits[:1] if names_are_echoed is None else circuits
            for batch in payload.split_into_batches(
                selected_circuits, payload.MAX_JOB_CIRCUITS if names_are_echoed else 1
            ):
                self._submit_batch(batch)
            failures = self._job_tracker.collect_open_jobs()
            failed_attempts += bool(failures)
            if failed_attempts == _MAX_ATTEMPTS or any(
                failure.is_whole_job for failure in failures
            ):
                raise BackendError(
                    f"Circuits failed on IonQ ({failures[0].reason}). All other results are kept. "
                    "Resume the run to send them again."
                )
        return results

    def _estimate_within_limit(self, circuits: list[WireCircuit]) -> float:
        """Return IonQ's estimate for `circuits`, or raise if it would exceed `max_cost`.

        Each circuit is priced separately, because the minimum charge may apply per circuit.
        """
        if not self._is_paid:
            return 0.0
        estimates = {
            counts: self._job_tracker.service.fetch_estimate(
                self._target, self._qubit_count, self._shots, counts
            )
            for counts in {circuit.gate_counts for circuit in circuits}
        }
        price = sum(estimates[c.gate_counts] for c in circuits)
        committed_cost = self._ledger.get_committed_cost()
        if price == 0 and committed_cost > 0:
            raise BackendError(
                t"IonQ estimates $0 for the next {len(circuits)} circuits, but this run has already"
                t" cost ${committed_cost:,.2f}, so {Parameter('max_cost')} cannot be enforced."
                t" They were not sent."
            )
        if committed_cost + price > (self._max_cost or 0):
            raise CostLimitError(
                f"The next {len(circuits)} circuits would cost ${price:,.2f}, and"
                f" ${committed_cost:,.2f} of the ${self._max_cost:,.2f} limit is spent or reserved."
                " They were not sent."
            )
        return price

    def _submit_batch(self, batch: list[WireCircuit]) -> None:
        names = [circuit.name for circuit in batch]
        token = self._ledger.reserve_job(self._target, names, self._estimate_within_limit(batch))
        body = payload.build_job_body(token, batch, self._target, self._qubit_count, self._shots)
        try:
            self._ledger.confirm_job(token, self._job_tracker.service.submit_job(body))
        except RequestRejectedError:
            self._ledger.delete_job(token)
            raise
        except UnknownOutcomeError:
            log.info("Submission of job %s is unconfirmed; searching IonQ's job list.", token)
