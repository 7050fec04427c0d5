"""From compared scans to a phase map: clustering, extrapolation and uncertainty."""
