"""Filter the log lines that TensorFlow's C++ writes to stderr before it reads its log level."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

# Abseil's warning that logging is uninitialised, and its log lines in both of their formats.
_NATIVE_LOG_LINE = re.compile(
    rb"(WARNING: All log messages before absl::"
    rb"|[IWE]\d{4} [\d:.]+ +\d+ \S+:\d+\] "
    rb"|\d{4}-\d\d-\d\d [\d:.]+: [IWE] \S+:\d+\] ).*\n"
)
_READ_BUFFER_BYTES = 2**20  # exceeds a pipe's capacity, so a read never splits a write
_RELAY_TIMEOUT_SECONDS = 1.0  # bounded, because a child process may keep the pipe open


@contextmanager
def suppress_native_logs() -> Iterator[None]:
    """Drop native log lines from descriptor 2. Any thread's other output is relayed immediately."""
    saved_stderr, (read_descriptor, write_descriptor) = os.dup(2), os.pipe()
    relay = Thread(
        target=_relay_filtered_output,
        args=(read_descriptor, os.dup(2)),
        name="aml-stderr",
        daemon=True,
    )
    relay.start()
    os.dup2(write_descriptor, 2)
    os.close(write_descriptor)
    try:
        yield
    finally:
        os.dup2(saved_stderr, 2)
        os.close(saved_stderr)
        relay.join(_RELAY_TIMEOUT_SECONDS)


def _relay_filtered_output(read_descriptor: int, output_descriptor: int) -> None:
    with open(read_descriptor, "rb", buffering=0) as pipe, open(output_descriptor, "wb") as stream:
        while chunk := pipe.read(_READ_BUFFER_BYTES):
            stream.write(_NATIVE_LOG_LINE.sub(b"", chunk))
            stream.flush()
