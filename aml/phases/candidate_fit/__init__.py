"""Fit candidate structures to scans."""
