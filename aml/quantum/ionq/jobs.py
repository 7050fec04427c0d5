"""The lifecycle of a run's submitted jobs: confirm, collect, cancel or release them."""

import logging
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from aml.core.errors import BackendError
from aml.core.registry import get_backend_spec
from aml.quantum.ionq.client import IonQClient, NotFoundError, sleep_with_backoff
from aml.store.job_ledger import JobLedger, JobRecord

_TERMINAL_STATUSES = ("completed", "failed", "canceled")
_MAX_SEARCH_ATTEMPTS = 4  # a new job may appear in the list after a delay
log = logging.getLogger(__name__)


class JobFailure(NamedTuple):
    reason: str
    is_whole_job: bool  # rejected or cancelled, so an automatic retry would not help


@dataclass(frozen=True)
class JobTracker:
    ledger: JobLedger
    service: IonQClient

    def reconcile_unconfirmed_jobs(self) -> list[JobRecord]:
        """Search the job list for unconfirmed jobs, and return those that are not found."""
        for attempt in range(_MAX_SEARCH_ATTEMPTS):
            for job in self.ledger.list_jobs("unconfirmed"):
                if remote_id := self.service.find_job_id(job.token):
                    self.ledger.confirm_job(job.token, remote_id)
            if not self.ledger.list_jobs("unconfirmed"):
                break
            sleep_with_backoff(attempt)
        return self.ledger.list_jobs("unconfirmed")

    def release_unconfirmed_jobs(self) -> list[JobRecord]:
        """Search again, then release the jobs not found, so their circuits can be resubmitted."""
        unconfirmed_jobs = self.reconcile_unconfirmed_jobs()
        for job in unconfirmed_jobs:
            self.ledger.close_job(job.token, "released", job.cost, {})
        return unconfirmed_jobs

    def cancel_open_jobs(self) -> list[JobRecord]:
        """Cancel the open jobs. Their cost stays reserved until a resumed run collects them."""
        self.reconcile_unconfirmed_jobs()
        open_jobs = [
            job
            for job in self.ledger.list_jobs("submitted")
            if self._fetch_remote_job(job)["status"] not in _TERMINAL_STATUSES
        ]
        for job in open_jobs:
            self.service.cancel_job(str(job.remote_id))
        return open_jobs

    def collect_open_jobs(self) -> list[JobFailure]:
        """Wait for every open job and store its results. Return the failures."""
        failures = [
            reason
            for job in self.ledger.list_jobs("submitted")
            for reason in self._collect_job(job)
        ]
        if unconfirmed_jobs := self.reconcile_unconfirmed_jobs():
            job = unconfirmed_jobs[0]
            raise BackendError(
                f"IonQ may or may not have accepted job {job.token}, and does not list it. Its"
                f" ${job.cost:,.2f} stays reserved. Resume later to search again; if IonQ's"
                " console does not show it either, run `aml jobs resubmit` on this run and then"
                " resume."
            )
        return failures + (self.collect_open_jobs() if self.ledger.list_jobs("submitted") else [])

    def _fetch_remote_job(self, job: JobRecord) -> dict[str, Any]:
        return self.service.fetch_job(str(job.remote_id))

    def _wait_for_job(self, remote_id: str) -> dict[str, Any]:
        for poll_index in count():
            if (remote_job := self.service.fetch_job(remote_id))["status"] in _TERMINAL_STATUSES:
                break
            if poll_index == 4:
                log.info("Waiting for IonQ job %s. You can quit now and resume later.", remote_id)
            sleep_with_backoff(poll_index)
        return remote_job

    def _wait_for_children(
        self, parent: dict[str, Any], aggregate: dict[str, float]
    ) -> list[dict[str, Any]]:
        """Return the ended child jobs of `parent`, whose `child_job_ids` may be null."""
        child_ids = (
            parent.get("child_job_ids") or aggregate or self.service.list_child_ids(parent["id"])
        )
        children = []
        for child_id in child_ids:
            try:
                children.append(self._wait_for_job(child_id))
            except NotFoundError:
                if child_id not in aggregate:
                    raise
                children.append({"id": child_id, "status": "completed"})  # its name is unknown
        return children

    def _compute_cost(self, job: JobRecord, completed_count: int) -> float:
        """Return the bill in US dollars, which may be 0, or the estimate if there is no bill.

        A bill may lag, so completed circuits are never recorded below their estimate.
        """
        if not get_backend_spec(f"ionq:{job.backend}").is_hardware:
            return 0.0
        if (billed_cost := self.service.fetch_billed_cost(str(job.remote_id))) is None:
            return job.cost
        return max(billed_cost, job.cost * completed_count / len(job.circuits))

    def _collect_job(self, job: JobRecord) -> list[JobFailure]:
        parent = self._wait_for_job(str(job.remote_id))
        has_child_ids = bool(parent.get("child_job_ids"))
        aggregate = {} if has_child_ids else self.service.fetch_aggregate_probabilities(parent)
        children = self._wait_for_children(parent, aggregate)
        if children:
            self.ledger.set_names_echoed(
                all(child.get("name") in job.circuits for child in children)
            )
        elif parent["status"] == "completed":
            self.ledger.set_names_echoed(False)
            children = [parent]
        results = {}
        for child in (child for child in children if child["status"] == "completed"):
            name = job.circuits[0] if len(job.circuits) == 1 else child.get("name")
            if name not in job.circuits or name in results:
                raise BackendError(
                    f"The results of IonQ job {job.remote_id} do not name their circuits uniquely,"
                    " so they cannot be matched. They will not be paid for again; ask IonQ about"
                    " that job."
                )
            results[name] = (
                aggregate[child["id"]] if aggregate else self.service.fetch_zero_probability(child)
            )
        cost = self._compute_cost(job, len(results))
        self.ledger.close_job(job.token, parent["status"], cost, results)
        if len(results) == len(job.circuits):
            return []
        messages = [
            (remote_job.get("failure") or {}).get("message") for remote_job in (*children, parent)
        ]
        reason = self.service.redact_key(next(filter(None, messages), parent["status"]))
        return [
            JobFailure(
                f"job {job.remote_id}: {reason}", parent["status"] == "canceled" or not children
            )
        ]
