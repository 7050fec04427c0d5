"""Diagnostics that parsers report to the cache: warnings, and whether a result is cacheable."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class ReadDiagnostics:
    warnings: list[str] = field(default_factory=list)
    is_cacheable: bool = True  # whether the same files would give the same library again


_current_diagnostics: ContextVar[ReadDiagnostics | None] = ContextVar("remarks", default=None)
_log = logging.getLogger("aml.readers")


@contextmanager
def collect_diagnostics() -> Iterator[ReadDiagnostics]:
    """Collect this context's diagnostics, independently of the logging configuration."""
    token = _current_diagnostics.set(diagnostics := ReadDiagnostics())
    try:
        yield diagnostics
    finally:
        _current_diagnostics.reset(token)


def get_diagnostics() -> ReadDiagnostics:
    return _current_diagnostics.get() or ReadDiagnostics()


def record_warning(message: str) -> None:
    get_diagnostics().warnings.append(message)
    _log.warning("%s", message)


def mark_uncacheable() -> None:
    """Record that the result depends on more than the input files: an I/O error, or a link."""
    get_diagnostics().is_cacheable = False
