"""Run a compiled function on all CPU cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_MIN_THREADED_OPERATIONS = 2e7  # floating-point operations; less work does not repay a thread pool


def run_in_threads(function: Callable[[int, int], None], operation_count: float) -> None:
    """Call `function(thread_index, thread_count)` in each thread. It must release the GIL.

    Numba's own parallel loops abort when two threads call them concurrently, as the app's threads
    can.
    """
    if operation_count < _MIN_THREADED_OPERATIONS:
        function(0, 1)
        return
    from joblib import cpu_count

    thread_count = cpu_count()
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(function, range(thread_count), [thread_count] * thread_count))
