"""The few-shot test: train on small subsets, and classify the other patterns."""

import numpy as np

from aml.core.arrays import Bools, Floats, Ints

_PROBABILITY_DECIMALS = 12  # so that ties within rounding error always select the first class
_TUNING_TOLERANCE_NATS = 1e-2  # of the bound; enough to rank settings, and faster than a full fit


def draw_subsets(pattern_count: int, subset_size: int, subset_count: int, seed: int) -> Ints:
    """Return one row of training indices for each subset, drawn without regard to labels.

    Leave-one-out subsets are enumerated if there are at most `subset_count` of them.
    """
    if subset_size == pattern_count - 1 and pattern_count <= subset_count:
        return np.array(
            [np.delete(np.arange(pattern_count), test_index) for test_index in range(pattern_count)]
        )
    rng = np.random.default_rng([seed, subset_size])
    return np.array(
        [
            np.sort(rng.choice(pattern_count, subset_size, replace=False))
            for _ in range(subset_count)
        ]
    )


def build_test_mask(subsets: Ints, pattern_count: int) -> Bools:
    """Return a subsets×patterns mask that is true for the patterns outside each subset."""
    return ~(subsets[:, :, None] == np.arange(pattern_count)).any(axis=1)


def predict_classes(grams: Floats, gram_indices: Ints, subsets: Ints, labels: Ints) -> Ints:
    """Predict every pattern's class, with one classifier for each row of `subsets`.

    Classifier b uses the matrix `grams[gram_indices[b]]`.
    """
    from aml.gp.batched_classifier import fit_classifiers, predict_class_probabilities

    cross_grams = grams[gram_indices[:, None], subsets].swapaxes(1, 2)
    training_grams = np.take_along_axis(cross_grams, subsets[:, :, None], axis=1)
    fits = fit_classifiers(training_grams, labels[subsets], int(labels.max()) + 1)
    probabilities = predict_class_probabilities(
        fits, cross_grams, np.einsum("kii->ki", grams)[gram_indices]
    )
    return probabilities.round(_PROBABILITY_DECIMALS).argmax(axis=2)


def select_by_marginal_likelihood(grid: Floats, subsets: Ints, labels: Ints) -> Ints:
    """Return, for each subset, the index in `grid` with the highest marginal likelihood bound."""
    from aml.gp.batched_classifier import fit_classifiers

    training_grams = grid[:, subsets[:, :, None], subsets[:, None, :]]
    fits = fit_classifiers(
        training_grams.reshape(-1, *training_grams.shape[2:]),
        np.tile(labels[subsets], (len(grid), 1)),
        int(labels.max()) + 1,
        tolerance=_TUNING_TOLERANCE_NATS,
    )
    return fits.elbo.reshape(len(grid), -1).argmax(axis=0)
