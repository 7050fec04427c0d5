"""Studies that compare kernels."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # completed count, total count


def ignore_progress(completed: int, total: int) -> None:
    """Discard a progress update."""


def create_part_progress(progress: Progress, part_index: int, part_count: int) -> Progress:
    """Return a callback that reports part `part_index` (from 0) of `part_count` equal parts."""
    return lambda completed, total: progress(part_index * total + completed, part_count * total)
