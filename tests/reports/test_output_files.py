import os
from pathlib import Path

import pytest

from aml.reports.output_files import remove_files, resolve_output_path, write_file


def read_files(directory):
    return {file.name: file.read_text() for file in directory.glob("[!.]*") if file.is_file()}


def test_output_is_replaced_after_directory_is_moved(tmp_path):
    write_file(tmp_path / "here/a.csv", "first")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert write_file(moved / "a.csv", "second") == moved / "a.csv"
    assert read_files(moved) == {"a.csv": "second"}


def test_user_file_is_kept_and_alternative_name_is_reused(tmp_path):
    (path := tmp_path / "a.csv").write_text("mine")
    for text in ("first", "second"):
        assert write_file(path, text) == resolve_output_path(path) == tmp_path / "a-aml.csv"
    assert read_files(tmp_path) == {"a.csv": "mine", "a-aml.csv": "second"}


def test_edited_output_with_same_size_and_mtime_is_kept(tmp_path):
    for text in ("edit1", "edit2"):
        written = write_file(tmp_path / "a.csv", "first")
        before = written.stat()
        written.write_text(text)
        os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
    write_file(tmp_path / "a.csv", "last")
    assert read_files(tmp_path) == {"a.csv": "edit1", "a-aml.csv": "edit2", "a-aml-2.csv": "last"}


def test_symlinks_and_directories_are_not_replaced(tmp_path):
    write_file(tmp_path / "link", "same").rename(tmp_path / "kept")
    (tmp_path / "link").symlink_to("kept")
    (tmp_path / "broken").symlink_to("nowhere")
    (tmp_path / "folder").mkdir()
    for name in ("link", "broken", "folder"):
        assert write_file(tmp_path / name, "new").name == f"{name}-aml"
    assert (tmp_path / "link").read_text() == "same"


def test_only_files_in_manifest_are_deleted(tmp_path):
    write_file(tmp_path / "own", "text")
    write_file(tmp_path / "edited", "text").write_text("mine")
    (tmp_path / "copy").write_text("text")
    remove_files([tmp_path / name for name in ("own", "edited", "copy", "absent")])
    assert read_files(tmp_path) == {"edited": "mine", "copy": "text"}


@pytest.mark.parametrize("was_renamed", [False, True])
def test_interrupted_rename_leaves_output_replaceable(tmp_path, monkeypatch, was_renamed):
    path = write_file(tmp_path / "a.csv", "first")

    def stop(partial, target):
        if was_renamed:
            os.replace(partial, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop)
        write_file(path, "second")
    assert read_files(tmp_path) == {"a.csv": "second" if was_renamed else "first"}
    write_file(path, "third")
    assert read_files(tmp_path) == {"a.csv": "third"}


def test_truncated_manifest_line_is_ignored(tmp_path):
    path = write_file(tmp_path / "a.csv", "first")
    with (tmp_path / ".aml-written").open("a") as manifest:
        manifest.write("\n3fa9")
    write_file(path, "second")
    write_file(path, "third")
    assert read_files(tmp_path) == {"a.csv": "third"}


def test_output_without_manifest_is_kept(tmp_path):
    old_request = "site,id,attempt\n3,A4,1\n"
    (tmp_path / "run.sqlite").touch()
    (tmp_path / "next_sites.csv").write_text(old_request)
    assert write_file(tmp_path / "next_sites.csv", "new").name == "next_sites-aml.csv"
    assert (tmp_path / "next_sites.csv").read_text() == old_request
