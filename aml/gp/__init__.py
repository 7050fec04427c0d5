"""The only code that imports GPflow or TensorFlow. Import its modules lazily: they load slowly."""

from contextlib import suppress
from functools import cache
from threading import Event, Thread

import numpy as np

_preload_finished = Event()


@cache
def start_preload() -> Thread:
    """Start the thread that imports TensorFlow and traces the regression, once, and return it."""
    thread = Thread(target=_import_and_trace, name="aml-preload")
    thread.start()
    return thread


def is_loaded() -> bool:
    """Return whether `start_preload` has finished, so that a map would not block on it."""
    return _preload_finished.is_set()


def _import_and_trace() -> None:
    # The import fails if the interpreter exits meanwhile, which is harmless. Any other exception is
    # raised again, and reported, when the first map imports the same module.
    with suppress(Exception):
        from aml.gp import regression

        views = np.eye(2)[None]
        regression.predict_mean(views, regression.fit_regression(views, np.eye(2)).weights, views)
        regression.predict_variance(views[0], views[0])
    _preload_finished.set()
