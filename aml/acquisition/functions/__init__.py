"""Acquisition functions, one in each module.

To add one, add a module that defines `score_sites(choice: Choice) -> Floats`. The module's name,
with hyphens for underscores, is then a value of `acquisition=` and `--acquisition`, unless it
starts with an underscore.

`score_sites` returns a score for every site, and the available site with the highest is measured.
`routing` divides scores by time, so they must be proportional to a scan's utility. A negative
score means no utility.
"""
