"""Public libraries, their downloads, and the description of where a library comes from."""
