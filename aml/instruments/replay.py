"""A fully measured library as an instrument."""

from aml.core.library import Library, Pattern


class ReplayedLibrary:
    """Returns a site's stored pattern and properties when it is measured."""

    is_live = False

    def __init__(self, library: Library) -> None:
        self._library = library

    def measure(self, site: int) -> Pattern | None:
        return None if self._library.is_unmeasured(site) else self._library.pattern(site)

    def properties_at(self, site: int) -> dict[str, float]:
        return self._library.properties_at(site)
