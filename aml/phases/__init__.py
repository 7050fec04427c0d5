"""Identify the crystal phases of scans, with their fractions and cells."""
