"""The database records of a run's jobs, costs and results."""

import json
import time
import uuid
from dataclasses import dataclass
from typing import Literal

from aml.store.blobs import parse_json
from aml.store.database import Database

CIRCUIT_NAME_PREFIX = "pair-"  # of a circuit's name; format 1 names have no prefix

# unconfirmed: stored before the POST, and not yet known to exist. Its cost is reserved.
# released: never found, and `aml jobs resubmit` has allowed its circuits to be resubmitted.
JobState = Literal["unconfirmed", "submitted", "completed", "failed", "canceled", "released"]


@dataclass(frozen=True)
class JobRecord:
    token: str
    backend: str
    state: JobState
    remote_id: str | None
    cost: float  # US dollars: the estimate, unless the service reports another bill
    circuits: list[str]


@dataclass(frozen=True)
class JobLedger:
    database: Database

    def list_jobs(self, *states: JobState) -> list[JobRecord]:
        """Return the jobs in `states`, or all jobs if `states` is empty, oldest first."""
        rows = self.database.execute(
            "SELECT token, backend, state, remote_id, cost, circuits FROM jobs ORDER BY rowid"
        )
        with self.database.translate_errors():
            jobs = [JobRecord(*row[:5], parse_json(row[5])) for row in rows]  # type: ignore[call-arg]
        return [job for job in jobs if not states or job.state in states]

    def get_committed_cost(self) -> float:
        """Return the US dollars spent or reserved."""
        return float(
            self.database.execute("SELECT total(cost) FROM jobs WHERE state != 'released'")[0][0]
        )

    def reserve_job(self, backend: str, circuits: list[str], cost: float) -> str:
        token = f"aml-{uuid.uuid4().hex}"
        row = (token, backend, "unconfirmed", None, cost, json.dumps(circuits), time.time())
        self.database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        return token

    def delete_job(self, token: str) -> None:
        self.database.execute("DELETE FROM jobs WHERE token = ?", token)

    def confirm_job(self, token: str, remote_id: str) -> None:
        statement = "UPDATE jobs SET state = 'submitted', remote_id = ? WHERE token = ?"
        self.database.execute(statement, remote_id, token)

    def close_job(
        self, token: str, state: JobState, cost: float, results: dict[str, float]
    ) -> None:
        with self.database.transaction():
            for row in results.items():
                self.database.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", *row)
            self.database.execute(
                "UPDATE jobs SET state = ?, cost = ? WHERE token = ?", state, cost, token
            )

    def get_result(self, circuit: str) -> float | None:
        rows = self.database.execute("SELECT probability FROM results WHERE circuit = ?", circuit)
        return rows[0][0] if rows else None

    def get_format_1_results(self) -> dict[str, float]:
        statement = "SELECT circuit, probability FROM results WHERE circuit NOT LIKE ?"
        return dict(self.database.execute(statement, f"{CIRCUIT_NAME_PREFIX}%"))

    @property
    def names_are_echoed(self) -> bool | None:
        """Whether a batch's children carry their circuits' names; None before the first job."""
        rows = self.database.execute("SELECT value FROM facts WHERE name = 'ionq_names'")
        with self.database.translate_errors():
            return parse_json(rows[0][0]) if rows else None

    def set_names_echoed(self, echoed: bool) -> None:
        self.database.execute(
            "INSERT OR REPLACE INTO facts VALUES ('ionq_names', ?, NULL)", json.dumps(echoed)
        )
