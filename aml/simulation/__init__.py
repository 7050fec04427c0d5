"""Simulated libraries and wafers with known regions."""
