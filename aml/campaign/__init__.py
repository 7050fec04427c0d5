"""The active learning loop (measure, cluster, extrapolate, select) and its stored record."""
