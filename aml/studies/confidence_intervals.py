"""Compute and format 95% confidence intervals."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.stats.contingency import relative_risk

from aml.core.arrays import Floats

PROPORTION_RANGE = (0.0, 1.0)  # of an accuracy or an FMI
DIFFERENCE_RANGE = (-1.0, 1.0)  # of a difference of two proportions, or of an ARI
_RESAMPLE_COUNT = 2000  # leaves 50 beyond each bound, so the bounds barely depend on the seed
_MAX_SIGNIFICANT_DIGITS = 6  # even for a very narrow interval
_FIXED_NOTATION_EXPONENTS = range(-4, 6)  # other magnitudes use scientific notation


class Interval(NamedTuple):
    """An estimate and its bounds. The format's precision follows the width; "+" adds signs."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if spec in ("", "+"):
            return self.format_against(0.0, is_signed=spec == "+")
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def format_against(self, reference: float, *, is_signed: bool = False) -> str:
        """Format with enough digits to show on which side of `reference` each bound lies."""
        max_magnitude = max((abs(number) for number in self if np.isfinite(number)), default=0.0)
        # The exponents here are the powers of ten of individual digits.
        leading_exponent = _get_decimal_exponent(max_magnitude)
        min_exponent = leading_exponent - _MAX_SIGNIFICANT_DIGITS + 1
        width = self.high - self.low
        last_exponent = leading_exponent - 2  # three digits if the width is zero or undefined
        if 0 < width < np.inf:  # two digits of the width
            last_exponent = min(_get_decimal_exponent(width), leading_exponent) - 1
        # Also show at least two digits of the value.
        if abs(self.value) >= 10.0**last_exponent and np.isfinite(self.value):
            last_exponent = min(last_exponent, _get_decimal_exponent(self.value) - 1)
        for distance in (abs(self.low - reference), abs(self.high - reference)):
            # The bound would otherwise be rounded to `reference`.
            if 10.0**min_exponent <= distance < 10.0**last_exponent / 2:
                last_exponent = _get_decimal_exponent(distance)
        value, low, high = (
            _format_digits(n, leading_exponent, max(last_exponent, min_exponent), is_signed)
            for n in self
        )
        return value if np.isnan(width) else f"{value} [{low}, {high}]"


def format_significant(number: float, digit_count: int = 3) -> str:
    """Format with `digit_count` significant digits, such as 0.875, 1250 or 1.25e-7."""
    leading_exponent = _get_decimal_exponent(float(f"{number:.{digit_count}g}"))
    return _format_digits(number, leading_exponent, leading_exponent - digit_count + 1, False)


def _get_decimal_exponent(number: float) -> int:
    return int(np.floor(np.log10(abs(number)))) if number and np.isfinite(number) else 0


def _format_digits(
    number: float, leading_exponent: int, last_exponent: int, is_signed: bool
) -> str:
    """Format the digits of `number` from 10^`leading_exponent` down to 10^`last_exponent`."""
    if not np.isfinite(number):
        return "undefined" if np.isnan(number) else "∞" if number > 0 else "-∞"
    exponent = 0 if leading_exponent in _FIXED_NOTATION_EXPONENTS else leading_exponent
    # Adding 0.0 converts -0.0 to 0.0.
    rounded = round(number / 10.0**exponent, exponent - last_exponent) + 0.0
    digits = f"{rounded:{'+' if is_signed and rounded else ''}.{max(exponent - last_exponent, 0)}f}"
    return f"{digits}e{exponent}" if exponent else digits


def compute_mean_interval(
    values: Floats, valid_range: tuple[float, float] = (-np.inf, np.inf)
) -> Interval:
    """Return Student's interval for the mean of n independent values: x̄ ± t₀.₉₇₅,ₙ₋₁·s/√n.

    The bounds are clipped to `valid_range`, which contains the true mean, so no coverage is lost.
    They are NaN for a single value.
    """
    mean = float(np.mean(values))
    if len(values) < 2:
        return Interval(mean, np.nan, np.nan)
    half_width = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return Interval(mean, *np.clip([mean - half_width, mean + half_width], *valid_range).tolist())


def compute_katz_interval(
    first_successes: int, second_successes: int, trial_count: int
) -> Interval:
    """Return (a/b)·exp(±1.96·√(1/a + 1/b − 2/n)) for a and b successes in n trials each.

    If either count is zero, 0.5 is added to each count for the bounds.
    """
    if first_successes and second_successes:
        return Interval(
            first_successes / second_successes,
            *relative_risk(
                first_successes, trial_count, second_successes, trial_count
            ).confidence_interval(),
        )
    # SciPy requires integers, so double all counts, and correct for the halved variance.
    doubled = relative_risk(
        2 * first_successes + 1, 2 * trial_count + 1, 2 * second_successes + 1, 2 * trial_count + 1
    )
    bound_factor = (doubled.confidence_interval().high / doubled.relative_risk) ** np.sqrt(2)
    ratio = 0.0 if second_successes else np.inf if first_successes else np.nan
    low = doubled.relative_risk / bound_factor if first_successes else 0.0
    return Interval(
        ratio, low, doubled.relative_risk * bound_factor if second_successes else np.inf
    )


def draw_bootstrap_counts(item_count: int, rng: np.random.Generator) -> Floats:
    """Return how often each item is drawn in each bootstrap resample, as resamples×items."""
    return rng.multinomial(item_count, np.full(item_count, 1 / item_count), _RESAMPLE_COUNT).astype(
        float
    )


def compute_percentile_interval(value: float, resampled: Floats) -> Interval:
    defined = resampled[~np.isnan(resampled)]
    if not len(defined):
        return Interval(value, np.nan, np.nan)
    return Interval(value, *np.quantile(defined, [0.025, 0.975], method="nearest").tolist())


class CrossedBootstrap:
    """A bootstrap over training subsets and test patterns, with equal resamples for all kernels.

    The same patterns are tested under many subsets, which violates the independence that Katz's
    interval assumes. A resample's total is Σᵢⱼ aᵢ·bⱼ·oᵢⱼ, where oᵢⱼ is the outcome of pattern j
    under subset i, and a and b count how often each is drawn.
    """

    def __init__(self, subset_count: int, pattern_count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._subset_weights = draw_bootstrap_counts(subset_count, rng)
        self._pattern_weights = draw_bootstrap_counts(pattern_count, rng)

    def compute_totals(self, outcomes: Floats) -> Floats:
        """Return the sum of `outcomes` (subsets×patterns), followed by each resample's sum."""
        resampled = ((self._subset_weights @ outcomes) * self._pattern_weights).sum(axis=1)
        return np.append(outcomes.sum(), resampled)

    @staticmethod
    def compute_ratio_interval(numerators: Floats, denominators: Floats) -> Interval:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = numerators / denominators
        return compute_percentile_interval(float(ratios[0]), ratios[1:])
