"""A loopback stand-in for IonQ's API. It simulates submitted circuits and records their cost."""

import json
import random
import threading
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

import aml

API_KEY = "secret-key-0123"
FORTE = "ionq:qpu.forte-1"
ANGLES = np.random.default_rng(0).uniform(0, 0.8, (4, 12))
RUN_ARGUMENTS = "run", "--library", "simulated", "--qubits", 4, "--phases", 5
# As in ionq-core, whose calls to these take a client without a key.
UNAUTHENTICATED_PATHS = ("backends", "organizations", "whoami")
_X = np.array([[0, 1], [1, 0]])
_Y = np.array([[0, -1j], [1j, 0]])
_Z = np.diag([1, -1])
_GENERATORS = {
    "ry": _Y,
    "rz": _Z,
    "xx": np.kron(_X, _X),
    "yy": np.kron(_Y, _Y),
    "zz": np.kron(_Z, _Z),
}


def compute_paid_matrix(directory, max_cost=1000, x=ANGLES, y=None, **options):
    """Compute a fidelity matrix on the stand-in's QPU, with its store in `directory`."""
    store = directory / "run.sqlite"
    return aml.fidelity_matrix(x, y, backend=FORTE, max_cost=max_cost, store=store, **options)


def simulate_circuit(gates, qubits):
    state = np.zeros((2,) * qubits, complex)
    state.flat[0] = 1
    for gate in gates:
        targets = [*gate.get("controls", ()), *gate["targets"]]
        if gate["gate"] == "z":
            matrix = np.diag([1, 1, 1, -1])
        else:
            generator, half_angle = _GENERATORS[gate["gate"]], gate["rotation"] / 2
            matrix = (
                np.cos(half_angle) * np.eye(len(generator)) - 1j * np.sin(half_angle) * generator
            )
        permuted = np.moveaxis(state, targets, range(len(targets)))
        permuted = (matrix @ permuted.reshape(len(matrix), -1)).reshape(state.shape)
        state = np.moveaxis(permuted, range(len(targets)), targets)
    return np.abs(state.ravel()) ** 2


def compute_price(one_qubit_count, two_qubit_count, shots, debiasing):
    return max(
        shots * (0.0001645 * one_qubit_count + 0.001121 * two_qubit_count),
        168.20 if debiasing else 25.79,
    )


class IonQStandIn(ThreadingHTTPServer):
    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.address = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}/v0.4"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reset(self, seed=0, *, faults=0.0, new_shapes=True, echoes=True, survival=1.0):
        self.random = random.Random(seed)
        self.fault_rate = faults
        self.new_shapes = new_shapes
        self.echoes, self.survival, self.unit = echoes, survival, "usd"
        self.jobs, self.bodies, self.billed, self.bill = {}, [], Counter(), 0.0
        self.script, self.fails_all, self.is_queued = [], False, False
        self.requests = []
        self.has_child_ids = True  # if False, `child_job_ids` is null and results are aggregated
        self.exposes_children = True  # if False, child jobs are unlisted and answer 404
        self.estimate_factor = 1  # the estimate as a multiple of the price
        self.refusals = {}  # by method: the status and Retry-After of its next responses

    def sample_fault(self, fault_types):
        return self.random.choice(fault_types) if self.random.random() < self.fault_rate else None

    def accept_job(self, body):
        circuits = body["input"]["circuits"]
        if len(circuits) > 5000 or sum(len(c["circuit"]) for c in circuits) > 150_000:
            return 400, {"statusCode": 400, "message": "too many gates"}
        self.bodies.append(body)
        parent = self._add_job(
            name=body["name"], metadata=body["metadata"], child_job_ids=[], cost=0.0
        )
        debiasing = body["settings"]["error_mitigation"].get("debiasing", True)
        for circuit in self.random.sample(circuits, len(circuits)):
            child = self._add_job(
                name=circuit["name"] if self.echoes else None, parent_job_id=parent["id"]
            )
            parent["child_job_ids"].append(child["id"])
            if self.fails_all or self.sample_fault(["fail"]):
                child.update(status="failed", failure={"code": "X", "message": "ion chain lost"})
                parent["status"] = "failed"
                continue
            self._run_circuit(child, circuit["circuit"], body["input"]["qubits"], body["shots"])
            self.billed[json.dumps(circuit["circuit"])] += 1
            two_qubit_count = sum(
                len(gate["targets"]) + len(gate.get("controls", ())) == 2
                for gate in circuit["circuit"]
            )
            if body["backend"] != "simulator":
                parent["cost"] += compute_price(
                    len(circuit["circuit"]) - two_qubit_count,
                    two_qubit_count,
                    body["shots"],
                    debiasing,
                )
        self.bill += parent["cost"]
        if not self.has_child_ids and parent["status"] == "completed":
            url = f"/v0.4/jobs/{parent['id']}/results/probabilities/aggregated"
            parent["results"] = (
                {"ionq.result.probabilities-aggregate.json.v1": {"id": "aggregate-1"}}
                if self.new_shapes
                else {"probabilities": {"url": url}}
            )
        return 201, {"id": parent["id"], "status": "submitted"}

    def _add_job(self, **fields):
        job = {
            "id": str(uuid.uuid4()),
            "status": "completed",
            "polls": self.random.choice([0, 0, 0, 1]),
        }
        self.jobs[job["id"]] = job = job | fields
        return job

    def _run_circuit(self, job, gates, qubits, shots):
        probabilities = (
            self.survival * simulate_circuit(gates, qubits) + (1 - self.survival) / 2**qubits
        )
        counts = np.random.default_rng(self.random.getrandbits(32)).multinomial(
            shots, probabilities / probabilities.sum()
        )
        frequencies = {outcome: count / shots for outcome, count in enumerate(counts) if count}
        job["answer"] = {str(outcome): probability for outcome, probability in frequencies.items()}
        job["distribution"] = job["answer"]
        job["results"] = {"probabilities": {"url": f"/v0.4/jobs/{job['id']}/results/probabilities"}}
        if self.new_shapes:
            version = self.random.choice([1, 2])
            job["results"] = {f"ionq.result.probabilities.json.v{version}": {"id": "artifact-1"}}
            if version == 2:
                bits = {
                    f"{outcome:0{qubits}b}": probability
                    for outcome, probability in frequencies.items()
                }
                job["answer"] = {"probabilities": {"registers": {"output_all": bits}}}

    def handle_get(self, path, query):
        match path:
            case ["jobs", job, *_] if job in self.jobs and not self._is_exposed(job):
                return None
            case ["whoami"]:
                return {"key_id": "none", "key_name": "none"}
            case ["backends", name]:
                return {
                    "backend": name,
                    "status": "retired" if "old" in name else "available",
                    "qubits": 36,
                }
            case ["jobs", "estimate"]:
                cost = self.estimate_factor * compute_price(
                    *(int(query[key]) for key in ("1q_gates", "2q_gates", "shots")),
                    query["error_mitigation"] == "true",
                )
                keys = (
                    ("estimated_total_cost", "estimated_unit")
                    if self.new_shapes
                    else ("estimated_cost", "cost_unit")
                )
                return dict(zip(keys, (cost, self.unit), strict=True)) if self.unit else {}
            case ["jobs"]:
                start, parent_id = int(query.get("next", 0)), query.get("parent_job_id")
                job_ids = [
                    job
                    for job in sorted(self.jobs)  # random ids shuffle them
                    if self._is_exposed(job)
                    and parent_id in (None, self.jobs[job].get("parent_job_id"))
                ]
                page = [self._serialise_job(self.jobs[job]) for job in job_ids[start : start + 5]]
                return {"jobs": page, "next": str(start + 5) if start + 5 < len(job_ids) else None}
            case ["jobs", job]:
                self.jobs[job]["polls"] -= 1
                return self._serialise_job(self.jobs[job])
            case ["jobs", job, "cost"]:
                cost = self.jobs[job]["cost"]
                return {} if cost is None else {"cost": {"value": cost, "unit": "usd"}}
            case ["jobs", job, "artifacts", "aggregate-1"] if self.new_shapes:
                return self._aggregate_results(job)
            case ["jobs", job, "results", "probabilities", "aggregated"] if not self.new_shapes:
                return self._aggregate_results(job)
            case ["jobs", job, "artifacts", "artifact-1"] if self.new_shapes:
                return self.jobs[job]["answer"]
            case ["jobs", job, "results", "probabilities"] if not self.new_shapes:
                return self.jobs[job]["answer"]

    def _is_exposed(self, job_id):
        return self.exposes_children or "parent_job_id" not in self.jobs[job_id]

    def _aggregate_results(self, parent_id):
        child_ids = sorted(self.jobs[parent_id]["child_job_ids"])
        return {child_id: self.jobs[child_id]["distribution"] for child_id in child_ids}

    def _serialise_job(self, job):
        private_keys = ("answer", "distribution", "polls", "cost")
        public_fields = {key: value for key, value in job.items() if key not in private_keys}
        if not self.has_child_ids:
            public_fields["child_job_ids"] = None
        is_waiting = job["status"] != "canceled" and (job["polls"] >= 0 or self.is_queued)
        return (
            public_fields | {"status": "started", "results": None} if is_waiting else public_fields
        )


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_json(self, status, body, retry_after=None):
        if status == "drop":
            return self.connection.close()
        content = json.dumps(
            body or {"statusCode": status, "message": "no"} if status >= 400 else body
        ).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        return self.wfile.write(content)

    def handle_api(self):
        server, address = self.server, urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = address.path.split("/")[2:]
        server.requests.append((self.command, path))
        if (
            path[0] not in UNAUTHENTICATED_PATHS
            and self.headers["Authorization"] != f"apiKey {API_KEY}"
        ):
            return self.send_json(401, {"message": f"bad header {self.headers['Authorization']}"})
        if refusals := server.refusals.get(self.command):
            status, retry_after = refusals.pop(0)
            return self.send_json(status, None, retry_after)
        if self.command == "POST":
            fault_types = [(429, False), (500, True), (500, False), ("drop", True), ("drop", False)]
            status, accepts = (
                server.script.pop(0) if server.script else server.sample_fault(fault_types)
            ) or (
                None,
                True,
            )
            outcome = server.accept_job(json.loads(content)) if accepts else None
            return self.send_json(*((status, None) if status else outcome))
        if status := server.sample_fault([429, 503, "drop"]):
            return self.send_json(status, None)
        if self.command == "PUT":
            for job in (path[1], *server.jobs[path[1]]["child_job_ids"]):
                server.jobs[job]["status"] = "canceled"
            return self.send_json(200, {"id": path[1], "status": "canceled"})
        body = server.handle_get(path, dict(parse_qsl(address.query)))
        return self.send_json(404 if body is None else 200, body)

    do_GET = do_POST = do_PUT = handle_api
