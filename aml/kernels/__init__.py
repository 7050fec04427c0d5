"""Gram matrices: classical kernels, quantum kernels, and the correction of noisy entries."""
