from dataclasses import replace


def add_stage_coordinates(library):
    """Return `library` with its first two composition fractions, in percent, as x and y."""
    coordinates = 100 * library.compositions[:, :2]
    return replace(library, sites=replace(library.sites, coordinates=coordinates))
