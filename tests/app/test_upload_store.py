import pytest

from aml.app.upload_store import UploadStore, rename_clashing_archives, sanitize_upload_names
from aml.core.errors import InputError


def test_upload_names_stay_inside_slot_directory(tmp_path):
    names = ["../../a.xy", "/tmp/b.xy", "..\\..\\c.xy", "C:\\d.xy", "..", "e\0.xy", "f/../../g.xy"]
    store = UploadStore.create(tmp_path / "runs/uploads")
    store.set_files("patterns", sanitize_upload_names((name, name.encode()) for name in names))
    written = [file for file in tmp_path.rglob("*") if file.is_file() and file != store.index_path]
    assert all(file.resolve().is_relative_to(store.get_directory("patterns")) for file in written)
    assert sorted(file.read_text() for file in written) == sorted(names)


def test_directory_upload_keeps_subdirectories_and_hidden_names():
    files = sanitize_upload_names([("w/A1/s.xy", b"1"), ("w/A2/s.xy", b"2"), ("w/._s.xy", b"")])
    assert [*files] == ["A1/s.xy", "A2/s.xy", "._s.xy"]


def test_duplicate_names_are_rejected():
    with pytest.raises(InputError, match="Two of the files"):
        sanitize_upload_names([("s.xy", b"1"), ("s.xy", b"2")])


def test_removing_file_preserves_previous_directory(tmp_path):
    store = UploadStore.create(tmp_path)
    store.set_files("patterns", {"a.xy": b"1", "b.xy": b"2"})
    before = store.get_path("patterns")
    store.set_files("patterns", {"b.xy": before / "b.xy"})
    assert store.get_path("patterns").read_bytes() == b"2"
    assert sorted(file.name for file in before.iterdir()) == ["a.xy", "b.xy"]


@pytest.mark.parametrize(
    ("name", "content", "expected_name"),
    [("a.zip", b"2", "a (2).zip"), ("a.zip", b"1", "a.zip"), ("a.xy", b"2", "a.xy")],
)
def test_second_zip_of_same_name_does_not_replace_first(tmp_path, name, content, expected_name):
    store = UploadStore.create(tmp_path)
    store.set_files("patterns", {name: b"1"})
    renamed = rename_clashing_archives({name: content}, store.list_files("patterns"))
    assert renamed == {expected_name: content}
