"""Errors whose message is written for the user.

A message that mentions an option is a t-string with a `Parameter`, so that the command shows it as
a flag and the app as a control:

    raise InputError(t"{path} has no ids. Give {Parameter('match', 'order')}.")
"""

from collections.abc import Callable
from string.templatelib import Interpolation, Template, convert
from typing import NamedTuple


class Parameter(NamedTuple):
    """A request's field, such as `max_cost`, with a suggested value if there is one."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        return f"--{self.name.replace('_', '-')} {self.value}".rstrip()


class AmlError(Exception):
    """An error that the user can fix. The command and the app show only its message.

    `args` holds the message's text and `Parameter`s in order. A t-string may interpolate other
    t-strings and other `AmlError`s, and keeps their parameters.
    """

    def __init__(self, *parts: str | Template | Parameter) -> None:
        super().__init__(*(flat for part in parts for flat in _flatten_message(part)))

    @property
    def parameters(self) -> list[Parameter]:
        return [part for part in self.args if isinstance(part, Parameter)]

    def format_message(
        self, format_parameter: Callable[[Parameter], str], format_text: Callable[[str], str] = str
    ) -> str:
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else format_text(part)
            for part in self.args
        )

    def __str__(self) -> str:
        return self.format_message(str)


def _flatten_message(part: object) -> list[str | Parameter]:
    match part:
        case Parameter():
            return [part]
        case AmlError():
            return list(part.args)
        case Template():
            return [flat for item in part for flat in _flatten_message(item)]
        case Interpolation(value, _, None, ""):
            return _flatten_message(value)
        case Interpolation(value, _, conversion, format_spec):
            return [format(convert(value, conversion), format_spec)]
    return [str(part)]


class InputError(AmlError, ValueError):
    """An option, array or file is invalid."""


class TooLargeError(InputError):
    """An input exceeds one of the limits in `aml.core.limits`."""


class StoreError(AmlError):
    """A run's store cannot be opened or written."""


class DataUnavailableError(AmlError):
    """A public data file is not available locally and cannot be downloaded."""


class BackendError(AmlError):
    """A quantum back end could not return the requested kernel entries."""


class CostLimitError(BackendError):
    """The next job would exceed the run's cost limit, so it was not submitted."""


class RunInUseError(StoreError):
    """Another writer holds the run."""
