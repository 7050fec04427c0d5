"""Convert the site ids of `--exclude` to row indices."""

from aml.core.errors import InputError, Parameter
from aml.core.library import Sites
from aml.readers.id_matching import normalize_id


def parse_site_ids(text: str, sites: Sites) -> tuple[int, ...]:
    """Return the sorted rows of comma-separated ids and ranges, such as `3,10-19,-2_4--1_4`.

    A range is inclusive, in the order of the site table.
    """
    row_by_id = {normalize_id(site_id): row for row, site_id in enumerate(sites.names)}
    rows = set[int]()
    for item in filter(None, map(str.strip, text.split(","))):
        ranges = _find_ranges(item, row_by_id)
        if not ranges:
            raise InputError(
                t"{Parameter('exclude')} names {item!r}, which is not a site id or a range of two."
                t" The sites are {sites.names[0]} to {sites.names[-1]}."
            )
        if len(ranges) > 1:
            readings = " or ".join(f"{sites.names[a]} to {sites.names[b]}" for a, b in ranges)
            raise InputError(
                t"{Parameter('exclude')} has the ambiguous range {item!r}: {readings}. Put spaces"
                t" around the hyphen that separates the two ids."
            )
        first, last = sorted(ranges[0])
        rows.update(range(first, last + 1))
    return tuple(sorted(rows))


def _find_ranges(item: str, row_by_id: dict[str, int]) -> list[tuple[int, int]]:
    """Return the end rows of each interpretation of `item`. An id may itself contain hyphens."""
    if (row := row_by_id.get(normalize_id(item))) is not None:
        return [(row, row)]
    id_pairs = [
        (normalize_id(item[:index]), normalize_id(item[index + 1 :]))
        for index, character in enumerate(item)
        if character == "-"
    ]
    return [
        (row_by_id[first], row_by_id[last])
        for first, last in id_pairs
        if first in row_by_id and last in row_by_id
    ]
