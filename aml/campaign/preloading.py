"""Import, trace and compile the mapping code while the instrument takes the first scans."""

from contextlib import suppress
from dataclasses import asdict
from functools import cache
from threading import Thread
from typing import Any

from aml import gp
from aml.campaign.campaign import Campaign
from aml.campaign.settings import Settings
from aml.kernels.classical import CLASSICAL_KERNELS
from aml.quantum.states import estimate_state_bytes
from aml.simulation.random_peaks import simulate_library

_WARM_UP_SCAN_COUNT = 8  # enough to run every stage of the mapping pipeline
# Larger states take so long to build that Numba's 1 s of compilation is negligible.
_MAX_WARM_UP_STATE_BYTES = 2**26
_CODE_PATH_SETTINGS = ("method", "kernel", "feature_map", "qubits", "reps", "phases")


def warm_up(settings: Settings) -> Thread:
    """Return a started thread that loads TensorFlow, traces its graphs and compiles with Numba."""
    options = {
        name: value for name, value in asdict(settings).items() if name in _CODE_PATH_SETTINGS
    }
    if (
        settings.kernel not in CLASSICAL_KERNELS
        and estimate_state_bytes(settings.circuit, _WARM_UP_SCAN_COUNT) > _MAX_WARM_UP_STATE_BYTES
    ):
        options["kernel"] = "cosine"
    return _start_warm_up_thread(**options, maximise="value" if settings.objective else None)


@cache
def _start_warm_up_thread(**settings: Any) -> Thread:
    thread = Thread(target=_run_simulated_campaign, kwargs=settings, name="aml-warm-up")
    thread.start()
    return thread


def _run_simulated_campaign(**settings: Any) -> None:
    """Run a small in-memory campaign, which triggers every lazy import, trace and compilation."""
    # This fails if the interpreter exits meanwhile. The real run reports any other exception.
    with suppress(Exception):
        gp.start_preload()
        library = simulate_library(3 * _WARM_UP_SCAN_COUNT, phases=2, points=300)
        with Campaign(library.sites, library.axis, **settings) as campaign:
            for site in campaign.ask(_WARM_UP_SCAN_COUNT):
                campaign.tell(site, library.patterns[site], {"value": site})
            campaign.ask(2)
