"""The reference in every test is a read with the cache disabled."""

import errno
import logging
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from aml import read_library
from aml.core.errors import InputError
from aml.readers import cache, cache_entries, file_signatures, parsing

TABLE = "id,Fe,Co,Ni,x,y,phase,Hc\n" + "".join(
    f"s{n},{10 * n},{60 - 10 * n},40,{n},{n % 2},{'αβ'[n % 2]},{n / 7}\n" for n in range(6)
)


def format_scan(height, points=12):
    return "".join(f"{20 + n} {height + n % 3}\n" for n in range(points))


@pytest.fixture(autouse=True)
def opened(monkeypatch, tmp_path):
    """Record the names of parsed files, and enable the cache for a library of any size."""
    names, read_scans = [], parsing.read_scans

    def counted(path, **options):
        names.append(path.name)
        return read_scans(path, **options)

    monkeypatch.setattr(parsing, "read_scans", counted)
    monkeypatch.setattr(cache, "_MIN_FILE_COUNT", 1)
    monkeypatch.setenv("AML_CACHE_DIR", str(tmp_path / "cache"))
    return names


@pytest.fixture
def wafer(write):
    files = [write(f"scans/s{n}.xy", format_scan(100 + n)) for n in range(6)]
    return write("sites.csv", TABLE), files[0].parent


@pytest.fixture
def check(wafer, opened, monkeypatch, caplog):
    """Compare reads with and without the cache, and return the files that the first parsed."""

    def outcome(files, options):
        opened.clear()
        caplog.clear()
        library = read_library(*files, **options)
        aml_warnings = [text for name, _, text in caplog.record_tuples if name.startswith("aml")]
        return asdict(library), aml_warnings, sorted(opened)

    def check(*files, **options):
        library, warnings, parsed = outcome(files or wafer, options)
        with monkeypatch.context() as patch:
            patch.setenv("AML_NO_CACHE", "1")
            expected, expected_warnings, all_parsed = outcome(files or wafer, options)
        assert all_parsed
        assert repr(library) == repr(expected)  # which tells a list from a tuple
        np.testing.assert_equal(library, expected)
        assert warnings == expected_warnings
        return parsed

    monkeypatch.setattr(logging.getLogger("aml"), "propagate", True)  # the command turns it off
    return check


def list_cache_entries():
    return sorted(cache_entries.get_cache_directory().glob("*"))


def overwrite_in_place(file, text):
    """Preserve the file's size and mtime."""
    before = file.stat()
    file.write_text(text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_unchanged_files_are_not_parsed_again_and_warn_again(check, write, caplog, tmp_path):
    write("scans/s2.xy", format_scan(5, points=9))
    write("scans/s3.xy", format_scan(5).replace("24 6", "24 nan"))
    write("scans/photo.jpg", "")
    before = set(tmp_path.rglob("*"))
    assert len(check()) == 6
    assert check() == []
    assert "photo.jpg" in caplog.text
    assert "s2.xy" in caplog.text
    assert all(tmp_path / "cache" in (new, *new.parents) for new in {*tmp_path.rglob("*")} - before)


def test_overwritten_scan_with_same_mtime_is_reparsed_alone(check, wafer):
    for height in (200, 300):
        read_library(*wafer)
        overwrite_in_place(wafer[1] / "s4.xy", format_scan(height))
        assert check() == ["s4.xy"]


def test_write_within_timestamp_resolution_is_detected(check, wafer, monkeypatch):
    """Signatures are frozen, as within one timestamp interval, while the reader sleeps."""
    frozen, of = {}, file_signatures.FileSignature.from_path
    monkeypatch.setattr(
        file_signatures.FileSignature, "from_path", lambda path: frozen.setdefault(path, of(path))
    )
    monkeypatch.setattr(
        file_signatures.time,
        "sleep",
        lambda _: overwrite_in_place(wafer[1] / "s4.xy", format_scan(200)),
    )
    assert read_library(*wafer).patterns[4, 0] == 200
    assert check() == []


def test_file_system_without_ctime_uses_digests(check, wafer, monkeypatch):
    of = file_signatures.FileSignature.from_path
    monkeypatch.setattr(
        file_signatures.FileSignature,
        "from_path",
        lambda path: of(path)._replace(ctime_ns=2 * 10**9),
    )
    check()
    assert check() == []
    overwrite_in_place(wafer[1] / "s4.xy", format_scan(200))
    assert check() == ["s4.xy"]
    monkeypatch.setattr(file_signatures, "_MAX_HASHED_BYTES", 100)
    assert len(check()) == 6


def test_swapped_removed_or_added_scans_invalidate_cache(check, wafer, write):
    check()
    for old, new in (("s0", "spare"), ("s1", "s0"), ("spare", "s1")):
        (wafer[1] / f"{old}.xy").rename(wafer[1] / f"{new}.xy")
    assert check() == ["s0.xy", "s1.xy"]
    (wafer[1] / "s5.xy").unlink()
    assert check() == []
    write("scans/s5.xy", "".join(f"{20 + n / 2} {n}\n" for n in range(23)))  # a finer axis
    assert check() == ["s5.xy"]
    (wafer[1] / "s5.xy").unlink()
    assert len(check()) == 5


def test_changed_table_or_option_invalidates_cache(check, wafer, write):
    check()
    overwrite_in_place(wafer[0], TABLE.replace("s1,10,50", "s1,15,45"))
    assert check() == []
    assert check(over=["x", "y"]) == []
    assert check(match="order") == []
    for text in ("aabbcc", "abcabc"):
        assert check(*wafer, write("labels.csv", "\n".join(["phase", *text]))) == []
    assert len(check(unit="q_nm")) == 6
    assert len(check(unit="2theta", wavelength="Cu")) == 6
    assert len(check(unit="2theta", wavelength="Co")) == 6


@pytest.mark.slow
@pytest.mark.parametrize("place", ["images/beam.poni", "elsewhere/beam.poni"])
def test_changed_calibration_invalidates_cache(check, wafer, write, place):
    pytest.importorskip("pyFAI")
    fabio = pytest.importorskip("fabio")
    config = '{"pixel1": 0.001, "pixel2": 0.001, "max_shape": [30, 30]}'
    text = f"poni_version: 2\nDetector: Detector\nDetector_config: {config}\nDistance: 0.1\n"
    poni, images = write(place, text), write("images/.keep", "").parent
    for n in range(6):
        counts = np.arange(900, dtype=np.int32).reshape(30, 30) + n
        fabio.edfimage.EdfImage(data=counts).write(str(images / f"s{n}.edf"))
    options = {} if poni.parent == images else {"poni": poni}
    check(wafer[0], images, **options)
    assert check(wafer[0], images, **options) == []
    overwrite_in_place(poni, text.replace("0.1", "0.2"))
    assert len(check(wafer[0], images, **options)) == 6


def test_virtual_dataset_is_not_cached(wafer, tmp_path):
    h5py = pytest.importorskip("h5py")
    layout = h5py.VirtualLayout((6, 12), float)
    layout[:] = h5py.VirtualSource(str(tmp_path / "frames.h5"), "data", (6, 12))
    with h5py.File(tmp_path / "map.h5", "w") as file:
        file["two_theta"] = np.arange(20.0, 32)
        file.create_virtual_dataset("intensity", layout)
    for height in (5.0, 9.0):
        with h5py.File(tmp_path / "frames.h5", "w") as file:
            file["data"] = height + np.arange(72).reshape(6, 12) % 5
        assert read_library(wafer[0], tmp_path / "map.h5").patterns[0, 0] == height


def test_changed_source_code_invalidates_cache(check, monkeypatch):
    check()
    assert Path(parsing.__file__).read_bytes() in file_signatures._SOURCE
    monkeypatch.setattr(file_signatures, "_SOURCE", file_signatures._SOURCE + b"# changed")
    monkeypatch.setattr(
        cache, "compute_reader_version", file_signatures.compute_reader_version.__wrapped__
    )
    assert len(check()) == 6


def test_transient_io_error_is_not_cached(check, wafer, write, monkeypatch):
    write("scans/s4.xye", format_scan(700))
    read_bytes = Path.read_bytes

    def failing(path):
        if path.suffix == ".xye":
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", failing)
        assert read_library(*wafer).patterns[4, 0] == 104
    assert check() == ["s4.xye"]


def test_corrupted_scan_raises_despite_cache(wafer, write):
    read_library(*wafer)
    write("scans/s2.xy", "20 1\n21 x\n22 3\n23 4\n")
    with pytest.raises(InputError, match=r"s2\.xy"):
        read_library(*wafer)


def test_corrupt_entry_never_changes_library(wafer, check):
    expected = repr(asdict(read_library(*wafer)))
    [file] = list_cache_entries()
    content = file.read_bytes()
    flipped = (
        content[:n] + bytes([content[n] ^ 12]) + content[n + 1 :]
        for n in range(0, len(content), 23)
    )
    for damaged in (*flipped, b"", content[: len(content) // 2]):
        file.write_bytes(damaged)
        assert (entry := cache_entries.load_entry(file)) is None or repr(
            asdict(entry[0])
        ) == expected
    assert len(check()) == 6
    assert check() == []


def test_pickle_in_cache_is_not_loaded(wafer, check, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    read_library(*wafer)
    [file] = list_cache_entries()
    file.write_bytes(pickle.dumps(Trap()))
    check()
    np.savez(file, text=np.array([Trap()]))
    check()
    assert not (tmp_path / "ran").exists()


def test_concurrent_writes_are_atomic(wafer):
    libraries = [read_library(*wafer, unit=unit) for unit in ("q_nm", "q_A")]
    [file] = list_cache_entries()

    def save_and_load(turn):
        library = libraries[turn % 2]
        cache_entries.save_entry(file, library, {"unit": library.unit})
        entry, facts = cache_entries.load_entry(file)
        return entry.unit == facts["unit"]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(save_and_load, range(24)))
    assert list_cache_entries() == [file]


def test_cache_write_failure_is_ignored(check, wafer, monkeypatch):
    def fill(stream, **arrays):
        stream.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    check()
    assert list_cache_entries() == []
    monkeypatch.setenv("AML_CACHE_DIR", str(wafer[0]))  # a file, which even root cannot write under
    assert len(check()) == 6


def test_cache_is_skipped_inside_scan_directory_and_for_small_library(wafer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AML_CACHE_DIR", str(wafer[1] / "cache"))
        read_library(*wafer)
        assert list_cache_entries() == []
    monkeypatch.setattr(cache, "_MIN_FILE_COUNT", 8)
    read_library(*wafer)
    assert list_cache_entries() == []


def test_least_recently_used_entry_is_evicted(wafer, write, monkeypatch):
    directories = [
        write(f"{f}/s{n}.xy", format_scan(n + 1)).parent for n in range(6) for f in "abc"
    ][:3]
    files = [cache_entries.get_entry_path(directory) for directory in directories]
    for directory, file in zip(directories[:2], files, strict=False):
        read_library(wafer[0], directory)
        os.utime(file, (1, 1))
    abandoned = write(f"cache/libraries/{files[1].stem}x1.part", "x" * 50)
    os.utime(abandoned, (0, 0))
    foreign = write("cache/libraries/thesis.npz", "")
    os.utime(foreign, (0, 0))
    read_library(wafer[0], directories[0])
    monkeypatch.setattr(cache_entries, "_MAX_CACHE_BYTES", 2.2 * files[0].stat().st_size)
    read_library(wafer[0], directories[2])
    assert list_cache_entries() == sorted([files[0], files[2], foreign])


def test_changed_zip_beside_scans_invalidates_cache(check, wafer):
    (wafer[1] / "s5.xy").unlink()
    for height in (200, 300):
        with ZipFile(wafer[1] / "rest.zip", "w") as archive:
            archive.writestr("s5.xy", format_scan(height))
        assert "s5.xy" in check()
        assert read_library(*wafer).patterns[5, 0] == height
    assert check() == []
