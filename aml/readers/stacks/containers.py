"""List the arrays of a NumPy, MATLAB or HDF5 file, and check each size before loading."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from aml.core import limits
from aml.core.errors import InputError
from aml.readers.diagnostics import mark_uncacheable
from aml.readers.text import check_file

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".nxs", ".nx")
STACK_SUFFIXES = (".npy", ".npz", ".mat", *HDF5_SUFFIXES)
_MATLAB_NUMERIC_CLASSES = ("double", "single", "int", "uint")


@dataclass(frozen=True, eq=False)
class ArrayEntry:
    """One array. `shape` has no dimension of length 1.

    `is_signal` and `is_default` say whether NeXus's `@signal` and `@default` lead to the array.
    For a signal, `axes` maps each name in `@axes` to its dimension in `shape`, if that is known.
    """

    path: str
    shape: tuple[int, ...]
    is_numeric: bool
    loader: Callable[[], Any]
    item_bytes: int = 8
    unit: str = ""
    long_name: str = ""
    is_signal: bool = False
    is_default: bool = False
    axes: Mapping[str, int | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def load(self) -> NDArray[Any]:
        limits.check_limit(self.size, limits.MAX_LIBRARY_VALUES, f"values in {self.path}")
        limits.check_limit(
            self.size * self.item_bytes, limits.MAX_TABLE_FILE_BYTES, f"bytes in {self.path}"
        )
        return np.asarray(self.loader()).reshape(self.shape)


def decode_array_text(value: Any) -> str:
    items = np.asarray(value).ravel().tolist()
    return " ".join(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in items)


@contextmanager
def open_arrays(path: Path) -> Iterator[list[ArrayEntry]]:
    """Yield the arrays of `path`, which can be loaded until exit. Nothing is unpickled."""
    import h5py

    is_hdf5 = path.is_file() and h5py.is_hdf5(path)  # includes MATLAB 7.3 files
    if not is_hdf5:  # HDF5 is read per dataset, so its file size is not limited
        check_file(path, limits.MAX_TABLE_FILE_BYTES)
    try:
        if is_hdf5:
            with h5py.File(path, "r") as file:
                yield _list_hdf5_arrays(file, is_matlab=path.suffix.lower() == ".mat")
        elif path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                yield [_read_npy_header(name[:-4], partial(archive.open, name)) for name in names]
        elif path.suffix.lower() == ".npy":
            yield [read_npy_entry(path)]
        elif path.suffix.lower() == ".mat":
            yield _list_matlab_arrays(path)
        else:
            raise InputError(f"{path.name} is not an HDF5 file.")
    except InputError:
        raise
    except Exception as error:  # the parsers share no exception type
        raise InputError(f"{path.name} is damaged, or is no {path.suffix} file.") from error


def read_npy_entry(path: Path) -> ArrayEntry:
    return _read_npy_header(path.stem, lambda: path.open("rb"))


def _squeeze_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def _read_npy_header(name: str, open_stream: Callable[[], IO[bytes]]) -> ArrayEntry:
    npy = np.lib.format
    with open_stream() as stream:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (
            npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        )(stream)

    def load() -> Any:
        if dtype.hasobject:
            raise InputError(
                f"The array {name} holds pickled objects, which are never loaded. Save it as "
                "numbers or text."
            )
        with open_stream() as stream:
            return npy.read_array(stream, allow_pickle=False)

    return ArrayEntry(
        name, _squeeze_shape(shape), dtype.kind in "iuf", load, item_bytes=dtype.itemsize
    )


def _list_matlab_arrays(path: Path) -> list[ArrayEntry]:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        return loadmat(path, variable_names=[name], simplify_cells=True)[name]

    entries = []
    for name, shape, matlab_class in whosmat(path):
        if matlab_class == "struct" and math.prod(shape) == 1:
            fields = {key: np.asarray(value) for key, value in load(name).items()}
            entries += [
                ArrayEntry(
                    f"{name}/{key}",
                    _squeeze_shape(array.shape),
                    array.dtype.kind in "iuf",
                    array.view,
                )
                for key, array in fields.items()
            ]
        else:
            is_numeric = matlab_class.startswith(_MATLAB_NUMERIC_CLASSES)
            entries.append(ArrayEntry(name, _squeeze_shape(shape), is_numeric, partial(load, name)))
    return entries


def _list_hdf5_arrays(file: Any, *, is_matlab: bool) -> list[ArrayEntry]:
    """List every dataset in `file`. External links are not followed."""
    import h5py

    entries: list[ArrayEntry] = []
    default_groups = _follow_default(file)

    def visit(name: str, link: Any) -> None:
        item = None if isinstance(link, h5py.ExternalLink) else file.get(name)
        if not isinstance(item, h5py.Dataset) or item.shape is None or item.external:
            return
        if item.is_virtual or item.file != file:
            mark_uncacheable()
        shape, kind = _squeeze_shape(item.shape), item.dtype
        if is_matlab and decode_array_text(item.attrs.get("MATLAB_class", "")) == "char":
            words = ArrayEntry(name, shape, False, lambda: item[()]).load().T
            value = np.array(["".join(map(chr, row)) for row in np.atleast_2d(words)])
            entries.append(ArrayEntry(name, _squeeze_shape(value.shape), False, value.view))
        elif is_matlab:  # MATLAB arrays are column-major
            entries.append(ArrayEntry(name, shape[::-1], kind.kind in "iuf", lambda: item[()].T))
        else:
            group = file[name.rpartition("/")[0] or "/"]
            signal_name = decode_array_text(group.attrs.get("signal", ""))
            # Before 2014, NeXus put `signal=1` and `axes` on the dataset.
            is_signal = (
                signal_name == name.rpartition("/")[2]
                if signal_name
                else decode_array_text(item.attrs.get("signal", "")) == "1"
            )
            entries.append(
                ArrayEntry(
                    name,
                    shape,
                    kind.kind in "iuf",
                    lambda: item[()],
                    kind.itemsize,
                    unit=decode_array_text(item.attrs.get("units", item.attrs.get("unit", ""))),
                    long_name=decode_array_text(item.attrs.get("long_name", "")),
                    is_signal=is_signal,
                    is_default=is_signal and _is_default_group(group, default_groups),
                    axes=_parse_axes(group, item) if is_signal else {},
                )
            )
        limits.check_limit(len(entries), limits.MAX_FILES, "arrays")

    file.visititems_links(visit)
    return entries


def _get_default_child(group: Any) -> Any:
    """The group in this file that `group`'s `@default` names, or None."""
    import h5py

    name = decode_array_text(group.attrs.get("default", ""))
    if not name or isinstance(group.get(name, getlink=True), h5py.ExternalLink):
        return None
    return child if isinstance(child := group.get(name), h5py.Group) else None


def _follow_default(file: Any) -> list[Any]:
    """The chain of groups from the root along `@default`."""
    groups = [file["/"]]
    while (child := _get_default_child(groups[-1])) is not None and child not in groups:
        groups.append(child)
    return groups


def _is_default_group(group: Any, default_groups: list[Any]) -> bool:
    """Whether `@default` leads to `group`. The root or the NXentry may omit the attribute."""
    last = default_groups[-1]
    if group == last:
        return True
    if (sibling := _get_default_child(group.parent)) is not None:
        return bool(sibling == group and last in (group.parent, group.parent.parent))
    return bool(len(default_groups) > 1 and group.parent == last)


def _parse_axes(group: Any, signal: Any) -> dict[str, int | None]:
    """Map each name in `@axes` to its dimension of `signal`, not counting those of length 1."""
    names = re.findall(
        r"""[^\s:,\[\]'"]+""",
        decode_array_text(group.attrs.get("axes", signal.attrs.get("axes", ""))),
    )
    dimensions = [index for index, length in enumerate(signal.shape) if length != 1]
    axes: dict[str, int | None] = {}
    for position, name in enumerate(names):
        declared = decode_array_text(group.attrs.get(f"{name}_indices", ""))
        index = position if len(names) == signal.ndim else None
        index = int(declared) if declared.isdecimal() else index
        axes[name] = dimensions.index(index) if index in dimensions else None
    return axes
