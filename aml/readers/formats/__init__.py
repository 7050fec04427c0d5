"""Scan file formats, with a module for each family. `registry` describes how to add one."""
