"""Options that several commands share. None means that the user did not give the option."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from aml.core.errors import InputError, Parameter
from aml.core.registry import ACQUISITION_NAMES, KERNEL_NAMES

if TYPE_CHECKING:
    from aml.workflows.requests import SettingOverrides


def declare_option(panel: str, help_text: str, *flags: str, **keywords: Any) -> Any:
    return Option(*flags, help=help_text, rich_help_panel=panel, **keywords)


def _format_choices(default: str, *others: str) -> str:
    return f"{default} (the default), {', '.join(others[:-1])} or {others[-1]}."


def _normalize_figure_formats(formats: str) -> str:
    """Validate the formats while the options are parsed, before any long computation."""
    from aml.reports.report import parse_figure_formats

    return ",".join(parse_figure_formats(formats))


LibraryName = Annotated[
    str | None,
    declare_option(
        "Data",
        "fe-ga-pd (the default), fe-co-ni, bi-cu-v, ge-sb-te, al-li-fe or simulated.",
        metavar="NAME",
    ),
]
Compositions = Annotated[
    Path | None, declare_option("Data", "Your table of compositions.", metavar="FILE")
]
Patterns = Annotated[
    Path | None,
    declare_option("Data", "Your scans: a directory, a zip, or one file of many.", metavar="PATH"),
]
Labels = Annotated[
    Path | None, declare_option("Data", "Your table of known phases.", metavar="FILE")
]
Unit = Annotated[
    str | None,
    declare_option(
        "Data", "The axis, if the files do not say: 2theta, q_nm or q_A.", metavar="NAME"
    ),
]
Wavelength = Annotated[
    str | None,
    declare_option(
        "Data", "If the files do not say: in Å, or Cu, Co, Mo, Cr, Fe or Ag.", metavar="Å|ANODE"
    ),
]
Over = Annotated[
    str | None,
    declare_option(
        "Data", "The table's columns to map over, such as x,y or Ni,Ti,T.", metavar="NAMES"
    ),
]
Poni = Annotated[
    Path | None, declare_option("Data", "pyFAI's calibration, for detector images.", metavar="FILE")
]
Match = Annotated[
    str | None,
    declare_option(
        "Data", "Pair scans with sites by this, if in doubt.", metavar="id|position|order"
    ),
]
Exclude = Annotated[
    str | None, declare_option("Data", "Sites to leave out, such as 3,10-19,A7.", metavar="IDS")
]
ExcludeRange = Annotated[
    list[str] | None,
    declare_option("Data", "Part of the axis to ignore. Repeatable.", metavar="LOW:HIGH"),
]
Kernel = Annotated[
    str | None, declare_option("Kernel", _format_choices(*KERNEL_NAMES), metavar="NAME")
]
Backend = Annotated[
    str | None,
    declare_option(
        "Kernel",
        "exact (the default), aria (emulated), ionq:simulator or ionq:qpu.forte-1.",
        metavar="NAME",
    ),
]
FeatureMap = Annotated[
    str | None,
    declare_option("Kernel", "peters (the default), zz, product or hea.", metavar="NAME"),
]
Qubits = Annotated[int | None, declare_option("Kernel", "25 by default, and 10 for zz.")]
Reps = Annotated[int | None, declare_option("Kernel", "Layers of the feature map.")]
Bandwidth = Annotated[float | None, declare_option("Kernel", "Scales the angles.")]
EncodingFile = Annotated[
    Path | None, declare_option("Kernel", "An encoding from `aml train`.", metavar="FILE")
]
Shots = Annotated[
    int | None, declare_option("Kernel", "Shots an entry on a noisy back end (1,024).")
]
MaxCost = Annotated[
    float | None, declare_option("IonQ", "The most to spend on the whole run.", metavar="USD")
]
DryRun = Annotated[
    bool, declare_option("IonQ", "Show circuits, gates, shots and cost, and stop.", "--dry-run")
]
Exposure = Annotated[
    float | None, declare_option("Time", "How long one site takes to measure.", metavar="SECONDS")
]
StageSpeed = Annotated[
    float | None,
    declare_option(
        "Time", "In the unit of the sites' x and y. Choices then weigh travel.", metavar="MM/S"
    ),
]
Maximise = Annotated[
    str | None,
    declare_option(
        "Property", "Seek its highest value.", "--maximise", "--maximize", metavar="NAME"
    ),
]
Minimise = Annotated[
    str | None,
    declare_option(
        "Property", "Seek its lowest value.", "--minimise", "--minimize", metavar="NAME"
    ),
]
Within = Annotated[
    str | None,
    declare_option(
        "Property",
        "Seek only in a region, a crystal phase, or the region of 'site ID'.",
        metavar="NAME",
    ),
]
Acquisition = Annotated[
    str | None, Option(help=_format_choices(*ACQUISITION_NAMES), metavar="NAME")
]
Phases = Annotated[
    str | None, Option(help="How many phase regions, or auto (the default).", metavar="N|auto")
]
Seed = Annotated[int | None, Option(help="One seed gives one result (0).", min=0)]
Figures = Annotated[
    str,
    Option(
        help="Formats to draw figures in, besides PNG.",
        metavar="svg,pdf",
        callback=_normalize_figure_formats,
    ),
]
OutputDirectory = Annotated[
    Path | None, Option(help="The directory to write to; by default a new one.", metavar="DIR")
]


def parse_overrides(
    *,
    phases: str | None = None,
    exclude: str | None = None,
    exclude_range: list[str] | None = None,
    encoding: Path | None = None,
    **settings: str | float | None,
) -> SettingOverrides:
    """`settings` are options that need no parsing, each named after a field of `Settings`."""
    from aml.workflows.requests import SettingOverrides

    parsed_settings = {
        "phases": phases and (int(phases) if phases.isdecimal() else phases.lower()),
        "exclude_ranges": parse_ranges(exclude_range) or None,
    }
    return SettingOverrides(settings | parsed_settings, exclude, encoding)


def parse_ranges(texts: list[str] | None) -> tuple[tuple[float, float], ...]:
    return tuple(map(_parse_range, texts or ()))


def _parse_range(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r" *(\d*\.?\d+) *[-:,] *(\d*\.?\d+) *", text)):
        raise InputError(
            t"{Parameter('exclude_range')} takes LOW:HIGH, such as 68.5:70, not {text!r}."
        )
    return float(match[1]), float(match[2])
