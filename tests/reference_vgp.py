"""The reference classifier: a new GPflow VGP, fitted by GPflow's own SciPy optimiser."""

import numpy as np


def fit_vgp(x, labels, kernel, likelihood, latent_count):
    from aml.gp.runtime import gpflow

    data = x, labels[:, None].astype(float)
    model = gpflow.models.VGP(data, kernel, likelihood, num_latent_gps=latent_count)
    gpflow.set_trainable(model.kernel, False)
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model


def predict_probabilities(model, x):
    probabilities = model.predict_y(x)[0].numpy()
    return (
        np.hstack([1 - probabilities, probabilities])
        if probabilities.shape[1] == 1
        else probabilities
    )
