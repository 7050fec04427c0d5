"""Draw specifications as Matplotlib figures."""
