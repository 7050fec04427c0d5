"""The Method section of a report, generated from the settings of a map or identification."""

from collections.abc import Mapping
from typing import Any

from aml.campaign.result import Result
from aml.campaign.settings import Settings
from aml.kernels.pattern_kernel import CLASSICAL_KERNELS
from aml.phases.result import PRESENT, Identification

_ACQUISITION_TEXTS = {
    "entropy": "After a spread-out start, each site was chosen where the map was most in doubt.",
    "random": "Sites were chosen at random.",
    "space-filling": "Sites were chosen to fill the library evenly, whatever the scans showed.",
}
_CLUSTERING_TEXT = (
    "The kernel grouped the patterns, and their peaks decided which groups are one region."
)
_CLASSIFICATION_TEXT = (
    "A Gaussian-process classifier on that kernel learnt the classes from the labelled examples,"
    " and classified every other pattern. It finds no class that has no example."
)
_COMPLETE_LIBRARY_TEXT = (
    "The library was mapped whole. A site with no good scan follows its nearest neighbour, with"
    " less confidence."
)
_EXTRAPOLATION_TEXT = (
    "Gaussian-process regressions carried the regions to the sites that have no scan. A region"
    " under about 4% of the sites, or a thin strip, can be missed, and the uncertainty does not"
    " cover that."
)
_PUBLISHED_METHOD_TEXT = (
    "This was the published loop: the patterns were put in spectral clusters, and a variational"
    " Gaussian-process classifier carried those to the sites that have no scan."
)
_PUBLISHED_ACQUISITION_TEXT = (
    "After a random start, each site was chosen where the classifier's entropy was highest. The"
    " uncertainty is only the classifier's, which takes the clusters on trust, so the map may be"
    " further from right than it says."
)
_PROPERTY_PREDICTION_TEXT = (
    "Where a property has no value, it was predicted by an average of Gaussian processes, in which"
    " the phase map counts only as far as the values bear it out."
)
_REGION_DEFINITION_TEXT = (
    "A region is a set of sites whose patterns are alike. It may hold several crystal phases."
)


def describe_mapping_method(
    result: Result, summary: Mapping[str, Any], *, is_complete_library: bool
) -> list[str]:
    """`is_complete_library` is true if all scans were given at once, with no acquisition loop."""
    settings = result.settings
    lines = [
        "Each scan's gaps and spikes were masked, and its background was removed.",
        _describe_kernel(settings),
    ]
    if "shrinkage" in summary:
        lines.append(
            f"The back end gave {summary['shrinkage']:.3f} of the exact kernel's entries, which was"
            " corrected."
        )
    if "dollars_spent_or_reserved" in summary:
        lines.append(f"Spent or reserved at IonQ: ${summary['dollars_spent_or_reserved']:,.2f}.")
    if "examples" in summary:
        lines += [_CLASSIFICATION_TEXT, _COMPLETE_LIBRARY_TEXT]
    elif summary["settings"].get("method") == "published":
        lines += [
            f"{_PUBLISHED_METHOD_TEXT} {_describe_region_count(settings)}",
            _PUBLISHED_ACQUISITION_TEXT,
        ]
    elif is_complete_library:
        lines += [f"{_CLUSTERING_TEXT} {_describe_region_count(settings)}", _COMPLETE_LIBRARY_TEXT]
    else:
        lines += [
            f"{_CLUSTERING_TEXT} {_describe_region_count(settings)}",
            _EXTRAPOLATION_TEXT,
            _describe_acquisition(settings),
        ]
    if "properties" in summary:
        lines.append(_PROPERTY_PREDICTION_TEXT)
    return [*lines, _REGION_DEFINITION_TEXT, f"The seed was {settings.seed}."]


def _describe_region_count(settings: Settings) -> str:
    if settings.fixed_phase_count is None:
        return "The number of regions was found from the scans."
    return f"The number of regions was given as {settings.fixed_phase_count}."


def _describe_kernel(settings: Settings) -> str:
    if settings.kernel in CLASSICAL_KERNELS:
        return f"Patterns were compared with the {settings.kernel} kernel, which is classical."
    shots = f"with {settings.shots:,} shots an entry"
    if settings.backend_spec.is_hardware:
        execution = f"run on IonQ's hardware ({settings.backend}) {shots}"
    elif settings.backend_spec.is_remote:
        execution = f"run on IonQ's cloud simulator {shots}"
    elif settings.backend == "exact":
        execution = "computed exactly on an ordinary processor"
    else:
        execution = f"emulated on an ordinary processor with the noise of IonQ's Aria, {shots}"
    weights_note = "" if settings.weights is None else ", with trained weights"
    return (
        f"Patterns were compared with the {settings.qubits}-qubit {settings.kernel} kernel (feature"
        f" map {settings.feature_map}, bandwidth {settings.bandwidth:g}{weights_note}),"
        f" {execution}."
    )


def _describe_acquisition(settings: Settings) -> str:
    line = _ACQUISITION_TEXTS.get(
        settings.acquisition, f"Sites were chosen by {settings.acquisition}."
    )
    if settings.objective and settings.acquisition == "entropy":
        line = (
            "After a start that mapped the phases, each site was chosen for its expected"
            f" improvement in {settings.objective}, and for the chance of a new region."
        )
    if settings.stage_speed:
        line += f" The stage's travel was weighed against an exposure of {settings.exposure:g} s."
    return f"{line} The map counts as sure at an uncertainty under {settings.threshold:g}."


def describe_identification_method(identification: Identification) -> list[str]:
    lines = [
        "Each scan was fitted as a background plus the patterns of a few crystal phases, which may"
        " be strained and widened. A phase was kept only if the fits were clearly better with it.",
        "A phase's fraction is its share of the signal, by the height of its tallest peak. One"
        f" under {PRESENT:.0%} is not counted as present. The misfit is the share of the signal,"
        " by root mean square, that the named phases leave.",
    ]
    if identification.weight_fractions:
        lines.append(
            "Fractions by mass come from the CIFs' structure factors. Absorption is not corrected,"
            " so a phase that absorbs much more than the others is underweighed."
        )
    return lines
