import pytest

from aml.app.error_messages import format_error
from aml.app.uploads import get_uploads_directory
from aml.core.errors import InputError, Parameter
from aml.readers.scans import read_pattern


def test_parameter_is_shown_as_control_with_literal_value():
    error = InputError(t"Give {Parameter('over', '"*a*,b"')}, or {Parameter('over')}.")
    assert format_error(error) == (
        "Give **Map over** = “\\*a\\*\\,b”\\, or **Map over**\\."
        "\n\n**Map over** is under **Columns, pairing and images**."
    )


def test_flag_in_user_text_stays_literal():
    assert format_error(InputError("--over [a](b)")) == r"\-\-over \[a\]\(b\)"


def test_parameter_without_control_is_shown_as_flag():
    assert format_error(InputError(Parameter("dry_run"))) == r"\-\-dry\-run (command line only)"


@pytest.mark.parametrize("error_type", [InputError, OSError])
def test_upload_path_is_stripped(error_type):
    path = get_uploads_directory() / "abc123" / "patterns" / "A1"
    assert format_error(error_type(f"Cannot read {path}")) == "Cannot read A1"


def test_wrapped_reader_error_keeps_its_parameter(tmp_path):
    pytest.importorskip("pyFAI")
    (path := tmp_path / "frame.tif").write_bytes(b"II*")
    with pytest.raises(InputError) as raised:
        read_pattern(path)
    assert "**Calibration**" in format_error(raised.value)
