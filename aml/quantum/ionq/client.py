"""A client for IonQ's API v0.4. Reads are retried; a POST only if it was not accepted."""

import logging
import math
import os
import re
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote

import httpx
from ionq_core import AuthenticatedClient
from ionq_core.ionq_client import DEFAULT_TIMEOUT

from aml.core.errors import BackendError, Parameter

_API_KEY_VARIABLES = ("QISKIT_IONQ_API_TOKEN", "IONQ_API_KEY", "IONQ_API_TOKEN")
_API_URL_VARIABLES = ("QISKIT_IONQ_API_URL", "IONQ_API_URL")
_AGGREGATE_FORMAT = "ionq.result.probabilities-aggregate.json.v1"
_MAX_ATTEMPTS = 7  # with backoff, these span an outage of about 15 s
_MAX_BACKOFF_EXPONENT = 6  # caps the backoff at 16 s
_MAX_QUOTED_CHARACTERS = 300  # characters of a response that an error message quotes
INITIAL_BACKOFF_SECONDS = 0.25  # doubles with each attempt or poll
_MAX_RETRY_AFTER_SECONDS = 600  # a longer Retry-After stops the run, which would appear hung
# These occur before any byte of the request is sent. ProxyError means that the tunnel was refused.
_CONNECTION_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
log = logging.getLogger(__name__)


class RequestRejectedError(BackendError):
    """The service definitely did not accept the request."""


class UnknownOutcomeError(BackendError):
    """The service may or may not have acted on the request."""


class NotFoundError(RequestRejectedError):
    """The service returned HTTP 404."""


class _TransientRejectionError(RequestRejectedError):
    """A transient rejection: the request can safely be retried."""


def sleep_with_backoff(attempt: int) -> None:
    time.sleep(INITIAL_BACKOFF_SECONDS * 2 ** min(attempt, _MAX_BACKOFF_EXPONENT))


def _read_environment(names: tuple[str, ...]) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


class IonQClient:
    def __init__(self) -> None:
        self._api_key = _read_environment(_API_KEY_VARIABLES)
        if not (self._api_key and self._api_key.isascii() and self._api_key.isprintable()):
            raise BackendError(
                t"IonQ needs an API key: set IONQ_API_KEY. Or use {Parameter('backend', 'aria')}, "
                t"which emulates the noise locally at no cost."
            )
        base_url = httpx.URL(_read_environment(_API_URL_VARIABLES) or "https://api.ionq.co/v0.4")
        if base_url.scheme != "https" and base_url.host not in ("localhost", "127.0.0.1", "::1"):
            raise BackendError(
                f"{' or '.join(_API_URL_VARIABLES)} must start with https://,"
                " to protect the API key."
            )
        # IonQ's own transport would repeat a POST, and drops a Retry-After that is a date or comes
        # with a 503. Its typed models reject older responses.
        # httpx reads the proxy variables only if it is given no transport. A plain HTTP address
        # is on loopback, and bypasses the proxy, which could otherwise read the key.
        client = AuthenticatedClient(
            base_url=str(base_url),
            token=self._api_key,
            prefix="apiKey",
            timeout=DEFAULT_TIMEOUT,
            httpx_args={"trust_env": base_url.scheme == "https"},
        )
        try:
            self._http = client.get_httpx_client()
        except ValueError, ImportError, httpx.InvalidURL:  # these may quote the proxy's password
            raise BackendError(
                "The proxy settings are invalid. HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be "
                "http:// or https:// URLs (socks5:// needs the socksio package), and NO_PROXY a "
                "comma-separated list of hosts."
            ) from None
        self._not_before = 0.0  # on the monotonic clock

    def redact_key(self, text: object) -> str:
        return " ".join(str(text).replace(self._api_key, "[key]").split())[:_MAX_QUOTED_CHARACTERS]

    def check_key(self) -> None:
        """Validate the key with GET /jobs; /backends and /whoami do not authenticate."""
        self._get_json("/jobs", params={"limit": 1})

    def check_machine(self, machine: str, qubit_count: int) -> None:
        machine_info = self._get_json(f"/backends/{quote(machine)}")
        if machine_info.get("status") == "retired":
            raise make_retired_error(machine)
        if machine_info.get("qubits") is not None and qubit_count > machine_info["qubits"]:
            raise BackendError(
                f"IonQ's {machine} has {machine_info['qubits']} qubits, not {qubit_count}."
            )

    def fetch_estimate(
        self, machine: str, qubit_count: int, shots: int, gate_counts: tuple[int, int]
    ) -> float:
        """Return IonQ's estimate for one circuit, in US dollars."""
        query = {
            "backend": machine,
            "qubits": qubit_count,
            "shots": shots,
            "error_mitigation": False,
        }
        query |= dict(zip(("1q_gates", "2q_gates"), gate_counts, strict=True))
        response = self._get_json("/jobs/estimate", params=query)
        value = response.get("estimated_total_cost", response.get("estimated_cost"))
        unit = response.get("estimated_unit", response.get("cost_unit"))
        if (dollars := _parse_dollars(value, unit)) is None:
            raise BackendError(
                t"IonQ gave no estimate in US dollars (got {self.redact_key(f'{value} {unit}')}), "
                t"so {Parameter('max_cost')} cannot be enforced and nothing was sent."
            )
        return dollars

    def fetch_billed_cost(self, job_id: str) -> float | None:
        """Return the bill of an ended job in US dollars, or None if none is reported."""
        try:
            cost = self._get_json(f"/jobs/{quote(job_id)}/cost").get("cost") or {}
        except BackendError:
            return None
        return _parse_dollars(cost.get("value"), cost.get("unit"))

    def submit_job(self, body: dict[str, Any]) -> str:
        response = self._request_with_retries(
            "POST", "/jobs", retryable_errors=(_TransientRejectionError,), json=body
        )
        if not response.get("id"):
            raise UnknownOutcomeError("IonQ's response to POST /jobs has no job id.")
        return str(response["id"])

    def fetch_job(self, job_id: str) -> dict[str, Any]:
        return self._get_json(f"/jobs/{quote(job_id)}")

    def cancel_job(self, job_id: str) -> None:
        self._request_with_retries(
            "PUT",
            f"/jobs/{quote(job_id)}/status/cancel",
            retryable_errors=(_TransientRejectionError, UnknownOutcomeError),
        )

    def find_job_id(self, token: str) -> str | None:
        """Return the id of the job submitted with `token`. The API cannot filter by name."""
        for job in self._iterate_jobs({}):
            identifiers = job.get("name"), (job.get("metadata") or {}).get("aml_token")
            if token in identifiers:
                return str(job.get("parent_job_id") or job["id"])
        return None

    def list_child_ids(self, parent_id: str) -> list[str]:
        """Return the ids of the listed jobs whose `parent_job_id` is `parent_id`."""
        jobs = self._iterate_jobs({"parent_job_id": parent_id})
        return [job["id"] for job in jobs if job.get("parent_job_id") == parent_id]

    def fetch_zero_probability(self, job: dict[str, Any]) -> float:
        """Download the probability of the all-zeros outcome of a single-circuit `fetch_job`."""
        path, results = f"/jobs/{quote(job['id'])}", job.get("results") or {}
        artifact_ids = [
            artifact["id"]
            for result_format, artifact in results.items()
            if "probabilities" in result_format and "id" in artifact
        ]
        endpoint = (
            f"artifacts/{quote(artifact_ids[0])}" if artifact_ids else "results/probabilities"
        )
        return _parse_zero_probability(self._get_json(f"{path}/{endpoint}"), job["id"])

    def fetch_aggregate_probabilities(self, parent: dict[str, Any]) -> dict[str, float]:
        """Download the all-zeros probabilities by child job id; empty if `parent` offers none."""
        results = parent.get("results") or {}
        if artifact := results.get(_AGGREGATE_FORMAT):
            endpoint = f"artifacts/{quote(artifact['id'])}"
        elif (results.get("probabilities") or {}).get("url", "").endswith("/aggregated"):
            endpoint = "results/probabilities/aggregated"
        else:
            return {}
        distributions = self._get_json(f"/jobs/{quote(parent['id'])}/{endpoint}")
        return {
            child_id: _parse_zero_probability(distribution, parent["id"])
            for child_id, distribution in distributions.items()
        }

    def _iterate_jobs(self, filters: dict[str, str]) -> Iterator[dict[str, Any]]:
        query: dict[str, Any] = {"limit": 100, **filters}
        while True:
            page = self._get_json("/jobs", params=query)
            yield from page.get("jobs", ())
            if not page.get("next") or page["next"] == query.get("next"):
                return
            query["next"] = page["next"]

    def _get_json(self, path: str, **options: Any) -> dict[str, Any]:
        return self._request_with_retries(
            "GET", path, retryable_errors=(_TransientRejectionError, UnknownOutcomeError), **options
        )

    def _request_with_retries(
        self,
        method: str,
        path: str,
        retryable_errors: tuple[type[BackendError], ...],
        **options: Any,
    ) -> dict[str, Any]:
        for attempt in range(_MAX_ATTEMPTS - 1):
            self._wait_for_retry_after()
            try:
                return self._send_request(method, path, options)
            except retryable_errors:
                sleep_with_backoff(attempt)
        self._wait_for_retry_after()
        return self._send_request(method, path, options)

    def _wait_for_retry_after(self) -> None:
        """Sleep until the last Retry-After expires. It applies to every endpoint."""
        seconds = self._not_before - time.monotonic()
        if seconds > _MAX_RETRY_AFTER_SECONDS:
            raise _TransientRejectionError(
                f"IonQ is busy, and asks for a wait of {seconds / 60:,.0f} minutes. Resume the run "
                "after that."
            )
        if seconds > 0:
            log.info("IonQ is busy, and asks for a wait of %.0f s.", seconds)
            time.sleep(seconds)
        self._not_before = 0.0

    def _send_request(self, method: str, path: str, options: dict[str, Any]) -> dict[str, Any]:
        try:
            response = self._http.request(method, path, **options)
            if response.is_success:
                return dict(response.json())
        except (httpx.HTTPError, ValueError, TypeError) as error:
            status, text = 0, self.redact_key(f"{type(error).__name__}: {error}")
            never_connected = isinstance(error, _CONNECTION_ERRORS)
            if isinstance(error, httpx.ProxyError):
                text += "; check HTTPS_PROXY and NO_PROXY"
        else:
            status, text = response.status_code, self.redact_key(_extract_error_message(response))
            never_connected = False
            self._not_before = time.monotonic() + _parse_retry_after(response)
        # Raise outside the except block: a chained exception might contain the key.
        if status in (401, 403):
            raise RequestRejectedError(f"IonQ did not accept the key ({text}). Check IONQ_API_KEY.")
        if status == 429 or never_connected:
            raise _TransientRejectionError(
                f"IonQ is busy or cannot be reached ({text}). Resume the run later."
            )
        if 400 <= status < 500 and status != 408:
            error_type = NotFoundError if status == 404 else RequestRejectedError
            raise error_type(f"IonQ refused {method} {path}: {text}")
        raise UnknownOutcomeError(
            f"{method} {path} to IonQ has an unknown outcome ({text}). Resume the run later."
        )


def _parse_zero_probability(distribution: Any, job_id: str) -> float:
    """Return P(all zeros) from a v1 or v2 distribution. An omitted outcome has probability 0."""
    match distribution:
        case {"probabilities": {"registers": {"output_all": outcomes}}}:
            distribution = outcomes
    if not (
        isinstance(distribution, dict)
        and distribution
        and all(
            outcome.isdecimal() and isinstance(probability, int | float)
            for outcome, probability in distribution.items()
        )
    ):
        raise BackendError(f"The result of IonQ job {job_id} is in an unknown format.")
    return float(sum(value for outcome, value in distribution.items() if int(outcome) == 0))


def _extract_error_message(response: httpx.Response) -> object:
    try:
        body = dict(response.json())
    except ValueError, TypeError:
        body = {}
    return body.get("message") or body.get("error") or f"HTTP {response.status_code}"


def _parse_retry_after(response: httpx.Response) -> float:
    """Return Retry-After in seconds. A date is relative to the Date header, for clock skew."""
    header = response.headers.get("Retry-After", "")
    if date := parsedate_tz(header):
        now = parsedate_tz(response.headers.get("Date", ""))
        return mktime_tz(date) - (mktime_tz(now) if now else time.time())
    return float(header) if re.fullmatch(r"\d+(\.\d+)?", header) else 0.0


def make_retired_error(machine: str) -> BackendError:
    return BackendError(
        t"IonQ has retired {machine}. Use {Parameter('backend', 'aria')} to emulate Aria locally "
        t"at no cost, ionq:simulator for its noise model, or ionq:qpu.forte-1."
    )


def _parse_dollars(value: object, unit: object) -> float | None:
    if not isinstance(value, int | float) or str(unit).lower() != "usd":
        return None
    return float(value) if 0 <= value < math.inf else None
