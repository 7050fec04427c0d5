"""The gradient of a weighted sum of fidelities, through the chain contraction."""

import numpy as np

from aml.core.arrays import Floats
from aml.quantum import matrix_product_states
from aml.quantum.feature_maps import Peters


def compute_fidelity_gradient(feature_map: Peters, angles: Floats, weights: Floats) -> Floats:
    """Return ∂/∂angles of Σᵢⱼ weightsᵢⱼ·|⟨ψᵢ|ψⱼ⟩|², for symmetric `weights`."""
    chain_plan = matrix_product_states.plan_chain(feature_map)
    assert chain_plan is not None
    blocks = matrix_product_states.build_blocks(feature_map, angles)
    environments = matrix_product_states.compute_environments(blocks[:, None], blocks[None, :])
    first_block = blocks[:, 0, 0]  # its left bond has dimension 1
    overlaps = np.einsum(
        "ipb,jpd,ijbd->ij", first_block.conj(), first_block, environments[0][1], optimize=True
    )
    overlap_gradients = (weights * overlaps.conj())[..., None, None]
    block_gradients = [
        np.einsum(
            "ijac,iapb,ijbd->jcpd",
            overlap_gradients * left,
            blocks[:, index].conj(),
            right,
            optimize=True,
        )
        for index, (left, right) in enumerate(environments)
    ]
    # Parameter-shift rule: an angle affects one block only, and that block's derivative is half its
    # value at angle + π. So each shifted state gives the derivative for one angle of every block.
    shift_count = max(map(len, chain_plan.block_angle_indices))
    shifted_angles = np.repeat(angles[None], shift_count, axis=0)
    for angle_indices in chain_plan.block_angle_indices:
        shifted_angles[range(len(angle_indices)), :, angle_indices] += np.pi
    shifted_blocks = matrix_product_states.build_blocks(
        feature_map, shifted_angles.reshape(-1, angles.shape[1])
    )
    derivatives = (
        2
        * np.einsum(
            "rjbcpd,bjcpd->bjr", shifted_blocks.reshape(shift_count, *blocks.shape), block_gradients
        ).real
    )
    gradient = np.zeros_like(angles)
    for derivative, angle_indices in zip(derivatives, chain_plan.block_angle_indices, strict=True):
        gradient[:, angle_indices] = derivative[:, : len(angle_indices)]
    return gradient
