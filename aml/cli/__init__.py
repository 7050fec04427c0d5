"""The `aml` command. Commands import their workflows lazily, so that help loads no NumPy."""
