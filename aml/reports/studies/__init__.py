"""The reports of the kernel studies."""
