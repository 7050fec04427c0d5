import numpy as np
import pytest

from aml.core.errors import InputError
from aml.readers.scans import read_pattern
from aml.readers.tables.features import FeatureTable
from aml.readers.tables.sites import read_site_table
from aml.readers.text import decode_bytes

FOOTERS = [
    "Measurement finished\n" * 7,
    "".join(f"Setting{index}: {index}.5\n" for index in range(12)),
    "".join(f"Tube voltage {index} = 40 kV\n" for index in range(60)),
    "\n[Footer]\n" + "Operator: A. Smith\nDate: 2024-05-01 12:30\nStatus: OK\n" * 3,
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Å", "d (Å);T (°C);x (µm)\n1;2 ± 1;3", "“É” – €", "plain"])
def test_decode_bytes_round_trips(text, encoding):
    assert decode_bytes(text.encode(encoding)) == text


@pytest.mark.parametrize("separator", " ,\t;")
@pytest.mark.parametrize("footer", FOOTERS, ids=range(len(FOOTERS)))
def test_scan_with_long_footer_is_read_whole(tmp_path, separator, footer):
    axis, intensity = 30 + np.arange(20) / 2, 100 + np.arange(20) % 7
    rows = "".join(f"{x}{separator}{y}\n" for x, y in zip(axis, intensity, strict=True))
    (path := tmp_path / "scan.txt").write_text(f"2theta{separator}counts\n{rows}{footer}")
    pattern = read_pattern(path)
    assert pattern.axis.tolist() == axis.tolist()
    assert pattern.intensity.tolist() == intensity.tolist()


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("footer", FOOTERS, ids=range(len(FOOTERS)))
def test_site_table_with_long_footer_is_read_whole(tmp_path, separator, footer):
    rows = "id,Fe,Co\nA1,10,90\nA2,30,70\nA3,50,50\n".replace(",", separator)
    (path := tmp_path / "sites.csv").write_text(rows + footer)
    sites = read_site_table(path).sites
    assert sites.ids == ("A1", "A2", "A3")
    assert sites.compositions[:, 0] == pytest.approx([0.1, 0.3, 0.5])


def test_empty_target_column_is_named(tmp_path):
    (path := tmp_path / "features.csv").write_text("a,hardness,b\n1.5,,2\n2.5,,3\n3.5,,5\n")
    with pytest.raises(InputError, match=r"hardness, has no values in features\.csv"):
        FeatureTable.read(path).extract_features("hardness", numeric=True)
