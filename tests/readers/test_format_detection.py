import zipfile

import numpy as np
import pytest
from table_formats import AXIS, PATTERNS

import aml
from aml.core.errors import InputError, TooLargeError


@pytest.mark.parametrize(
    ("name", "points", "low", "high", "strongest"),
    [
        ("XRD-918-16_10.xrdml", 5027, 4.007, 69.999, 26.617),
        ("TwoTheta_scan_powder.rasx", 2726, 10, 119, 32.68),
        ("XRD_RIGAKU.ras", 3501, 25, 60, None),
    ],
)
def test_vendor_files(shared, tmp_path, name, points, low, high, strongest):
    pattern = aml.read_pattern(source := shared / "instrument-files" / name)
    assert (len(pattern.axis), *pattern.axis[[0, -1]], pattern.wavelength) == pytest.approx(
        (points, low, high, 1.5406), abs=1e-3
    )
    assert strongest is None or pattern.axis[pattern.intensity.argmax()] == pytest.approx(
        strongest, abs=1e-3
    )
    (truncated := tmp_path / name).write_bytes(source.read_bytes()[:-3000])
    with pytest.raises(InputError, match="cannot be read"):
        aml.read_pattern(truncated)


def test_brml_archive_is_read(tmp_path):
    """The archive is generated from the layout that other readers expect."""
    data = "".join(
        f"<Datum>{angle},{count}</Datum>" for angle, count in zip(AXIS, PATTERNS[0], strict=True)
    )
    drive = '<InfoData LogicName="{}"><Position Value="0" Unit="deg"/></InfoData>'
    raw = f"""<RawData xmlns:xsi="x"><DataRoutes><DataRoute>{data}
        <ScanInformation ScanName="TwoThetaOmega">
        <MeasurementPoints>21</MeasurementPoints><TimePerStep/>
        <TimePerStepEffective/><ScanMode/><ScanAxes>
        <ScanAxisInfo AxisName="TwoTheta"><Unit Base="Degree"/>
        <Reference>0</Reference><Start>30</Start><Stop>40</Stop><Increment>0.5</Increment>
        </ScanAxisInfo></ScanAxes></ScanInformation><DataViews>
        <RawDataView xsi:type="RecordedRawDataView" Start="1" Length="1">
        <Recording LogicName="Counter1D"/>
        </RawDataView></DataViews></DataRoute></DataRoutes><FixedInformation>
        <Drives>{"".join(map(drive.format, ["Theta", "Chi", "Phi"]))}</Drives>
        </FixedInformation></RawData>"""
    with zipfile.ZipFile(tmp_path / "scan.brml", "w") as archive:
        listing = "<RawDataReferenceList><string>raw.xml</string></RawDataReferenceList>"
        archive.writestr(
            "Experiment0/DataContainer.xml", f"<DataContainer>{listing}</DataContainer>"
        )
        archive.writestr("raw.xml", raw)
    pattern = aml.read_pattern(tmp_path / "scan.brml")
    np.testing.assert_allclose([pattern.axis, pattern.intensity], [AXIS, PATTERNS[0]])


def test_archive_over_size_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "scan.rasx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Data0/Profile0.txt", bytes(101 * 2**20))
    with pytest.raises(TooLargeError, match="limit"):
        aml.read_pattern(tmp_path / "scan.rasx")
