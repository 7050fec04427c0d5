"""Format values for messages."""

from collections.abc import Sequence


def format_list(names: Sequence[object], max_count: int = 5) -> str:
    """Join the first `max_count` names with commas, and count the rest."""
    text = ", ".join(map(str, names[:max_count]))
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count} more"


def format_duration(seconds: float) -> str:
    """Format `seconds` as, for example, `40 s`, `12 min` or `3 h 05 min`."""
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min"
