"""The scan formats that the modules of this package register.

To add a format, add a module with a reader that `register_format` decorates. Every module is
imported on discovery, so a module imports a slow library inside the function that needs it.
"""

import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Literal

from aml.readers import formats
from aml.readers.formats.ranges import Range

type FormatKind = Literal["columns", "vendor", "image"]
type Reader = Callable[..., Iterable[Range]]
_GENERIC_SUFFIXES = (".raw", ".asc", ".txt", ".dat")  # which programs use for any text format


@dataclass(frozen=True)
class ScanFormat:
    """A reader, with the arguments of `register_format`."""

    read: Reader
    suffixes: tuple[str, ...]
    kind: FormatKind
    signature: re.Pattern[str] | None
    shared_suffixes: tuple[str, ...]


_registered_formats: list[ScanFormat] = []


def register_format[R: Reader](
    *suffixes: str,
    kind: FormatKind = "vendor",
    signature: str | None = None,
    shared_suffixes: tuple[str, ...] = _GENERIC_SUFFIXES,
) -> Callable[[R], R]:
    """Register a function from a path to its `Range`s as the reader of the lower-case `suffixes`.

    It also reads a file with one of `shared_suffixes` whose header matches the regular expression
    `signature`. A reader of kind "image" also takes the `.poni` path and the axis unit.
    """

    def register_reader(read: R) -> R:
        regex = re.compile(signature) if signature else None
        _registered_formats.append(ScanFormat(read, suffixes, kind, regex, shared_suffixes))
        return read

    return register_reader


@cache
def discover_formats() -> tuple[ScanFormat, ...]:
    """Import every module of the package, and return the formats in order of module name."""
    for module in pkgutil.iter_modules(formats.__path__):
        import_module(f"{formats.__name__}.{module.name}")
    return tuple(sorted(_registered_formats, key=lambda scan_format: scan_format.read.__module__))


def get_suffixes(kind: FormatKind) -> tuple[str, ...]:
    return tuple(
        suffix
        for scan_format in discover_formats()
        if scan_format.kind == kind
        for suffix in scan_format.suffixes
    )
