"""Candidate crystal phases, read from CIFs and stick patterns."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import gemmi
import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.readers.archives import is_archive, open_input_files
from aml.readers.tables.sheet import Sheet, is_number, read_sheet
from aml.readers.text import check_file

_STICK_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xy")
_MAX_CELL_VOLUME = 50_000  # Å³, above any zeolite; its reflections take minutes to compute
_MAX_STICK_COUNT = 20_000  # a longer file is not a reflection list
_POSITION_HEADINGS = {
    "q_nm": r"(?<![a-z])q\W*(1/nm|nm)",
    "q_A": r"(?<![a-z])q\W*(1/[aå]|[aå](\^|-1|⁻|−|ng|\b))",
    "d_nm": r"(?<![a-z])d(.?spacing)?\W*nm",
    "d": r"(?<![a-z])d(.?spacing)?(?![a-z]|.*\b[pµμu]m\b)",
    "2theta": r"(2|two)[\s_-]?(th|θ)(?!.*\brad)",
}
_INTENSITY_HEADING = r"(rel\w*\W*)?(i|int|intensity)(?![a-z])"
log = logging.getLogger(__name__)
_CELL_METRIC_TOLERANCE = 0.05  # Å²; rounded cell lengths break the metric's symmetry
_MAX_HEADING_LENGTH = 200  # characters; bounds the regex search on long lines


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `structure` from a CIF, or else `sticks`: rows of position and intensity.

    Positions are q in nm⁻¹, or 2θ if `is_angle`, at `wavelength` (Å) or else at the scans' own.
    `elements` is empty if they are not known.
    """

    name: str
    elements: frozenset[str] = frozenset()
    structure: gemmi.SmallStructure | None = None
    sticks: Floats | None = None
    is_angle: bool = False
    wavelength: float | None = None

    @property
    def phase_key(self) -> tuple[int, frozenset[str]] | None:
        """The space group number and elements. Equal values probably mean one phase."""
        return None if self.structure is None else (self.structure.spacegroup.number, self.elements)


class Candidates(list[Candidate]):
    """`passed_over` has a message for each skipped file."""

    def __init__(
        self, candidates: Iterable[Candidate] = (), passed_over: Iterable[str] = ()
    ) -> None:
        super().__init__(candidates)
        self.passed_over = list(passed_over)


def read_candidates(folder: str | Path) -> Candidates:
    """Read one CIF or stick file, or all in a directory or zip. Each is named by its file stem.

    Subdirectories and zips are searched too. An unusable file is skipped with a warning.
    """
    path = Path(folder)
    if not path.exists():
        raise InputError(f"There is no directory or file of candidates at {path}.")
    if not (path.is_dir() or is_archive(path)):
        return _read_files([path], {}, path)
    with open_input_files(path, [], skip_outputs=False) as inputs:
        errors = {name.name: error for name, error in inputs.archive_errors.items()}
        return _read_files([inputs.paths[name] for name in sorted(inputs.paths)], errors, path)


def _read_files(
    files: list[Path], archive_errors: dict[str, InputError], source: Path
) -> Candidates:
    limits.check_limit(len(files), limits.MAX_CANDIDATES, "candidate files")
    candidates: dict[str, Candidate] = {}
    errors = list(archive_errors.items())
    for file in sorted(files, key=lambda file: file.suffix.lower() != ".cif"):
        try:
            if file.stem in candidates:
                raise InputError(f"another candidate is named {file.stem}.")
            candidates[file.stem] = _read_candidate(file)
        except InputError as error:
            errors.append((file.name, error))
    messages = [f"Passed over {name}: {error}" for name, error in errors]
    for message in messages:
        log.warning("%s", message)
    if not candidates:
        raise InputError(
            " ".join([f"{source} has no CIF or stick file that can be used.", *messages[:1]])
        )
    return Candidates(candidates.values(), messages)


def _read_candidate(file: Path) -> Candidate:
    if file.suffix.lower() == ".cif":
        return _read_cif(file)
    if file.suffix.lower() in _STICK_SUFFIXES:
        return _read_stick_file(file)
    raise InputError(f"it is neither a CIF nor a stick file ({', '.join(_STICK_SUFFIXES)}).")


def _read_cif(file: Path) -> Candidate:
    check_file(file, limits.MAX_PATTERN_FILE_BYTES)
    try:
        # CIF 1.1 is ASCII. Other bytes occur only in a byte order mark, names and comments.
        document = gemmi.cif.read_string(file.read_text(encoding="ascii", errors="ignore"))
        structures = [gemmi.make_small_structure_from_block(block) for block in document]
    except (ValueError, RuntimeError) as error:
        raise InputError(f"it is not a valid CIF ({str(error).removeprefix('string:')}).") from None
    structures = [structure for structure in structures if len(structure.sites)]
    if len(structures) != 1:
        raise InputError(f"it must have exactly 1 structure with atoms, but has {len(structures)}.")
    [structure] = structures
    if not structure.cell.is_crystal() or not 0 < structure.cell.volume < _MAX_CELL_VOLUME:
        raise InputError(f"its cell is missing or exceeds {_MAX_CELL_VOLUME:,} Å³.")
    if structure.spacegroup is None or not structure.cell.is_compatible_with_spacegroup(
        structure.spacegroup, _CELL_METRIC_TOLERANCE
    ):
        raise InputError(
            "its space group is missing, is in an unknown setting, or does not fit its cell."
        )
    for site in structure.sites:
        if not site.element.atomic_number:  # a label such as Wat or OH1
            site.element = gemmi.Element(
                "O" if site.label.lower().startswith(("wat", "o")) else "X"
            )
        if not site.element.atomic_number or np.isnan(site.fract.tolist()).any():
            raise InputError(f"its atom {site.label} has no known element or no position.")
    structure.change_occupancies_to_crystallographic()
    return Candidate(file.stem, frozenset(s.element.name for s in structure.sites), structure)


def _read_stick_file(file: Path) -> Candidate:
    from aml.readers.formats.header import find_declared_wavelength

    sheet = read_sheet(file, limits.MAX_PATTERN_FILE_BYTES)
    header_lines = [line[:_MAX_HEADING_LENGTH] for line in sheet.lines[: sheet.start]]
    if sheet.width < 2 or (heading := _find_position_heading(sheet, header_lines)) is None:
        raise InputError("a stick file has two columns, one headed q (1/nm), d (Å) or 2theta.")
    line, column, unit = heading
    names = dict(sheet.iter_heading_rows()).get(line, [])
    intensity_columns = [
        k for k, name in enumerate(names) if re.match(_INTENSITY_HEADING, name, re.I)
    ]
    if sheet.width > 2 and len(intensity_columns) != 1:
        raise InputError("with over two columns, exactly one must be headed intensity.")
    # A malformed first data row must raise, and not be skipped as a heading.
    first_row = next(n for n, cells in sheet.iter_rows(line + 1) if any(map(is_number, cells)))
    rows = sheet.parse_columns(
        [column, intensity_columns[0] if sheet.width > 2 else 1 - column], first_row
    )
    limits.check_limit(len(rows), _MAX_STICK_COUNT, "sticks")
    if (
        not np.isfinite(rows).all()
        or rows[:, 0].min() <= 0
        or rows[:, 1].min() < 0
        or not rows[:, 1].any()
    ):
        raise InputError("its positions must be above zero, and its intensities zero or more.")
    position = rows[:, 0]
    q_by_unit = {"q_A": 10 * position, "d": 20 * np.pi / position, "d_nm": 2 * np.pi / position}
    sticks = np.column_stack([q_by_unit.get(unit, position), rows[:, 1]])[rows[:, 1] > 0]
    return Candidate(
        file.stem,
        _parse_elements(file.stem),
        None,
        sticks,
        unit == "2theta",
        find_declared_wavelength(header_lines),
    )


def _find_position_heading(sheet: Sheet, header_lines: list[str]) -> tuple[int, int, str] | None:
    """Return the line, column and unit of the position heading, which may be in a comment."""
    cells = [
        (n, k, cell[:_MAX_HEADING_LENGTH])
        for n, row in sheet.iter_heading_rows()
        for k, cell in enumerate(row)
    ]
    starts = [(sheet.start - 1, 0, line.lstrip("#! ")) for line in header_lines[::-1]]
    for find, texts in ((re.search, cells), (re.match, starts)):
        for line, column, text in texts:
            for unit, heading in _POSITION_HEADINGS.items():
                if find(heading, text.replace("_", " "), re.I):
                    return line, column, unit
    return None


def _parse_elements(name: str) -> frozenset[str]:
    """Return the elements of a name that starts with a formula, such as `BiVO4_monoclinic`."""
    formula = re.split(r"[_ -]", name)[0].replace("+x", "")
    symbols = re.findall(r"[A-Za-z][a-z]*", formula)
    is_formula = all(gemmi.Element(symbol).name == symbol != "X" for symbol in symbols)
    return frozenset(symbols) if is_formula else frozenset()
