"""Descriptions of figures that do not depend on a renderer."""
