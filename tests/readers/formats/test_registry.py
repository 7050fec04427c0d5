import subprocess
import sys

import numpy as np
import pytest

from aml.readers.scans import read_pattern

FORMAT_MODULE = """
import numpy as np
from aml.core.library import Pattern
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format

@register_format(".toy", signature="TOY")
def read_toy(path):
    yield Range(Pattern(np.arange(3.0), np.array(path.read_text().split()[1:], float)))
"""
SCRIPT = """
import sys
from pathlib import Path
from aml.readers import formats
formats.__path__.append(".")
from aml.readers.scans import is_scan_file, read_pattern
print(sorted({"pyFAI", "fabio", "PIL", "h5py", "defusedxml", "scipy.ndimage"} & set(sys.modules)))
for name in ("a.toy", "a.dat"):
    print(is_scan_file(Path(name)), read_pattern(name).intensity)
"""


def test_new_module_adds_a_format_and_discovery_imports_no_slow_library(write, tmp_path):
    write("toy.py", FORMAT_MODULE)
    for name in ("a.toy", "a.dat"):
        write(name, "TOY 4 5 6")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert output.splitlines() == ["[]", "True [4. 5. 6.]", "True [4. 5. 6.]"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_signature_is_found_in_any_encoding(write, encoding):
    path = write("a.txt", "Probe ü\nBANK 1 3 1 CONST 3000 50 0 0\n1 2 3\n", encoding)
    np.testing.assert_array_equal(read_pattern(path).axis, [30, 30.5, 31])
