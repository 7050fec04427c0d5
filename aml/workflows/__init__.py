"""Whole jobs, from a validated request to a result. The command and the app call these."""
