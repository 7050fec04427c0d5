"""Format errors as Markdown, with the app's controls instead of command-line flags."""

from typing import NamedTuple

from aml.app.uploads import strip_upload_paths
from aml.app.widgets import escape_markdown
from aml.core.errors import AmlError, Parameter


class _Control(NamedTuple):
    """`section` is the label of the expander that contains the control, if there is one."""

    label: str
    section: str = ""


_READ_OPTIONS_SECTION = "Columns, pairing and images"
_CONTROL_BY_PARAMETER = {
    "admit": _Control("Files that are left out"),
    "backend": _Control("Back end"),
    "budget": _Control("Budget (sites)"),
    "candidates": _Control("Candidates"),
    "compositions": _Control("Compositions"),
    "encoding": _Control("Trained encoding"),
    "examples": _Control("Labelled examples", "Regions"),
    "exclude_range": _Control("Leave out"),
    "exposure": _Control("Exposure (s)", "Time on the instrument"),
    "kernel": _Control("Kernel"),
    "labels": _Control("Labels", "Known phases, to score a map"),
    "library": _Control("Library"),
    "match": _Control("Pair scans with sites by", _READ_OPTIONS_SECTION),
    "over": _Control("Map over", _READ_OPTIONS_SECTION),
    "patterns": _Control("Patterns"),
    "poni": _Control("Calibration", _READ_OPTIONS_SECTION),
    "prior": _Control("Prior", "Candidates and a prior"),
    "stage_speed": _Control("Stage speed", "Time on the instrument"),
    "target": _Control("Target"),
    "target_kind": _Control("It holds"),
    "unit": _Control("Unit of the axis"),
    "watch": _Control("Folder to watch"),
    "wavelength": _Control("Wavelength"),
}


def format_error(error: BaseException | str) -> str:
    """Return Markdown in which the message's text is literal and has no upload paths."""
    if not isinstance(error, AmlError):
        return _format_text(str(error))
    controls = dict.fromkeys(_CONTROL_BY_PARAMETER.get(item.name) for item in error.parameters)
    return error.format_message(_format_parameter, _format_text) + "".join(
        f"\n\n**{control.label}** is under **{control.section}**."
        for control in controls
        if control and control.section
    )


def _format_text(text: str) -> str:
    return escape_markdown(strip_upload_paths(text))


def _format_parameter(parameter: Parameter) -> str:
    if (control := _CONTROL_BY_PARAMETER.get(parameter.name)) is None:
        return f"{_format_text(str(parameter))} (command line only)"
    value = parameter.value.removeprefix('"').removesuffix('"')  # quoted for a shell
    return f"**{control.label}**" + (f" = “{_format_text(value)}”" if value else "")
