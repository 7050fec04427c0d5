"""Property search with gpCAM, which pins old packages and so runs in a separate environment.

Reads a JSON list of jobs from standard input, and prints the measurement count of each.
"""

import json
import sys
import warnings

import numpy as np
from gpcam import GPOptimizer


def count_measurements(points, values, best_sites, initial_sites, budget, seed):
    """Use gpCAM's default kernel and upper confidence bound, retraining after each measurement."""
    np.random.seed(seed)  # noqa: NPY002 - gpCAM draws from NumPy's global generator
    points, values, sites = np.array(points), np.array(values), list(initial_sites)
    bounds = np.array([[0.01, 100], *[[0.05, 10]] * points.shape[1]])
    while not set(sites) & set(best_sites) and len(sites) < budget:
        scaled = (values[sites] - values[sites].mean()) / (values[sites].std() or 1)
        model = GPOptimizer(points[sites], scaled, noise_variances=np.full(len(sites), 0.01))
        model.train(hyperparameter_bounds=bounds, pop_size=5, max_iter=10)
        scores = model.evaluate_acquisition_function(points, "ucb")
        scores[sites] = -np.inf
        sites.append(int(scores.argmax()))
    return next((count for count, site in enumerate(sites, 1) if site in best_sites), budget)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps([count_measurements(**job) for job in json.load(sys.stdin)]))
