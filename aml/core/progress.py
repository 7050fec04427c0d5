"""Progress reporting for long loops. Nothing is reported unless a caller installs a bar factory."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

# Takes a loop's title and opens a progress bar, which is called with (done_count, total_count).
ProgressBarFactory = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]

_bar_factory: ContextVar[ProgressBarFactory | None] = ContextVar("watcher", default=None)


@contextmanager
def report_progress_to(open_bar: ProgressBarFactory) -> Iterator[None]:
    """Report the progress of the loops inside this context to bars from `open_bar`."""
    token = _bar_factory.set(open_bar)
    try:
        yield
    finally:
        _bar_factory.reset(token)


def track_progress[Item](items: Collection[Item], title: str) -> Iterator[Item]:
    """Yield `items`, and update the current progress bar, if any, after each."""
    if (open_bar := _bar_factory.get()) is None:
        yield from items
        return
    with open_bar(title) as update_bar:
        for done_count, item in enumerate(items, 1):
            yield item
            update_bar(done_count, len(items))
