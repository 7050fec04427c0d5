"""Check a file's size, and read a text file or a workbook as text."""

import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

from aml.core import limits
from aml.core.errors import InputError

_QUOTED_CELL = re.compile(r'(?<![^,;\t\r\n])"(?:[^"]|""){0,2000}+"(?![^,;\t\r\n])')
_BINARY_PROBE_LENGTH = 4096  # characters; a binary file has a NUL within this prefix


def check_file(path: Path, max_bytes: int) -> None:
    """Raise if `path` is missing or exceeds `max_bytes`, on disk or uncompressed."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    size = path.stat().st_size
    if path.suffix.lower() in (".xlsx", ".xlsm", ".rasx", ".brml") and zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            size = max(size, sum(member.file_size for member in archive.infolist()))
    limits.check_limit(size, max_bytes, f"bytes in {path.name}")


def read_text(path: Path) -> str:
    """Return the file's text with one line per table row. A binary file is an error."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook_text(path)
    text = decode_bytes(path.read_bytes())
    if "\0" in text[:_BINARY_PROBE_LENGTH]:
        raise InputError(f"{path.name} is not a text table. Save it as .csv or .xlsx.")
    # A spreadsheet quotes a cell of several lines, such as a note. Each row must be one line.
    return (
        _QUOTED_CELL.sub(lambda cell: " ".join(cell[0].splitlines()), text) if '"' in text else text
    )


def decode_bytes(content: bytes) -> str:
    """Decode UTF-8, UTF-16 with a byte order mark, or Windows-1252."""
    from bs4.dammit import UnicodeDammit  # slow to import, and a public library does not need it

    if not content:  # which UnicodeDammit would log as undecodable
        return ""
    return str(UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup)


def _read_workbook_text(path: Path) -> str:
    """Return the first non-empty sheet as tab-separated text."""
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    except Exception as error:  # the parser raises many types for a corrupt workbook
        raise InputError(f"{path.name} cannot be read as an Excel workbook ({error}).") from error
    text = io.StringIO()
    for sheet in [sheet for sheet in sheets.values() if not sheet.empty][:1]:
        sheet.replace(r"\s+", " ", regex=True).to_csv(text, sep="\t", header=False, index=False)
    return text.getvalue()
