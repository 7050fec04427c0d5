import numpy as np
from helpers import make_course_data

import aml
from aml.studies.kernel_comparison import KernelSetting

X, Y = make_course_data()


def test_head_to_head_rmse_matches_course_values():
    from aml.kernels.classical import Linear

    def create_circuit(name, reps, bandwidth):
        return aml.make_feature_map(name, inputs=4, reps=reps, bandwidth=bandwidth)

    kernels = {
        "linear": [Linear()],
        "rbf": [aml.RBF(2.0**power) for power in range(-3, 4)],
        "product": [
            aml.FidelityKernel(create_circuit("product", 1, b))
            for b in (0.25, 0.5, 0.75, 1, 1.5, 2)
        ],
        "zz": [aml.FidelityKernel(create_circuit("zz", 2, 1))],
        "zz tuned": [
            aml.FidelityKernel(create_circuit("zz", r, b))
            for r in (1, 2)
            for b in (0.05, 0.1, 0.2, 0.5, 1)
        ],
        "projected": [
            aml.ProjectedKernel(create_circuit("zz", r, b), 4.0**g)
            for r in (1, 2)
            for b in (0.1, 0.2, 0.5, 1)
            for g in range(-1, 4)
        ],
    }
    grids = {name: [KernelSetting(kernel, X) for kernel in grid] for name, grid in kernels.items()}
    table = aml.head_to_head(aml.Problem.from_arrays(X, Y), grids, test_rows=20).table.set_index(
        "kernel"
    )
    assert table["score"].round(4).to_dict() == {
        "linear": 0.2153,
        "rbf": 0.1453,
        "product": 0.1425,
        "zz": 0.5245,
        "zz tuned": 0.1687,
        "projected": 0.3969,
    }
    np.testing.assert_allclose(
        table.loc["product", ["minus_rbf_low", "minus_rbf_high"]].astype(float),
        [-0.026, 0.031],
        atol=0.005,
    )
