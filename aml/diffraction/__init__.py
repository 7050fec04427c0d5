"""The physics of a scan: its background, peaks and quality, and what the kernels are given."""
