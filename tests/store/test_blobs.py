import numpy as np
import pytest

from aml.store.blobs import UnreadableValueError, pack_arrays, unpack_arrays

ARRAYS = {"axis": np.linspace(20, 60, 600), "counts": np.arange(5)}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("names", [(), ("axis",)])
def test_flipped_bit_is_detected_or_leaves_arrays_unchanged(compress, names):
    """The headers at both ends matter most, since some have no checksum."""
    blob, detected_count = pack_arrays(ARRAYS, compress=compress), 0
    for index in [*range(200), *range(-250, 0)]:
        for mask in (0x01, 0x04, 0x80):
            value = bytearray(blob)
            value[index] ^= mask
            try:
                arrays = unpack_arrays(bytes(value), *names)
            except UnreadableValueError:
                detected_count += 1
            else:
                assert list(arrays) == list(names or ARRAYS)
                assert all(np.array_equal(arrays[name], ARRAYS[name]) for name in arrays)
    assert detected_count > 500


def test_unknown_array_name_raises_key_error():
    with pytest.raises(KeyError):
        unpack_arrays(pack_arrays(ARRAYS), "intensity")
