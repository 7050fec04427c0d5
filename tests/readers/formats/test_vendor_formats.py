"""Vendor files generated from each format's layout."""

import struct
import zipfile

import numpy as np
import pytest

from aml.core.errors import InputError, TooLargeError
from aml.readers.scans import read_pattern, read_scans

PEAK = np.array([100, 110, 400, 900, 400, 110, 100.0])


def pack_fields(size, fields):
    block = bytearray(size)
    for offset, (layout, *values) in fields.items():
        struct.pack_into(f"<{layout}", block, offset, *values)
    return bytes(block)


def build_raw3(ranges):
    data = pack_fields(712, {0: ("7s", b"RAW1.01"), 12: ("I", len(ranges)), 608: ("2s", b"Co")})
    for start, counts, seconds, x, is_rocking, omega in ranges:
        fields = {
            0: ("II", 304, len(counts)),
            8: ("dd", omega, start),
            40: ("dd", x, 2),
            176: ("d", 0.5),
        }
        fields |= {192: ("fi", seconds, 3 * is_rocking), 252: ("II", 4, 40)}
        data += pack_fields(344, fields) + np.array(counts, "<f4").tobytes()
    return data


def build_raw4(ranges):
    data = pack_fields(61, {0: ("7s", b"RAW4.00")}) + pack_fields(
        136, {0: ("II", 30, 136), 116: ("2s", b"Co")}
    )
    for start, counts, seconds, x, is_rocking, omega in ranges:
        kind = b"Rocking Curve" if is_rocking else b"Locked Coupled"
        fields = {32: ("24s", kind), 72: ("ddIf", start, 0.5, len(counts), seconds)}
        data += pack_fields(160, fields | {136: ("II", 8, 276)})
        for name, value in ((b"X-Drive", x), (b"Y-Drive", 2), (b"Theta", omega)):
            data += pack_fields(92, {0: ("II", 50, 92), 12: ("24s", name), 56: ("d", value)})
        data += b"".join(struct.pack("<fi", count, 1) for count in counts)
    return data


def format_numbers(values):
    return " ".join(f"{value:g}" for value in values)


def build_uxd(ranges):
    text = "; converted\n_FILEVERSION=2\n_ANODE='Co'\n"
    for start, counts, seconds, x, is_rocking, omega in ranges:
        text += f"_DRIVE='{'THETA' if is_rocking else 'COUPLED'}'\n_STEPTIME={seconds}\n"
        text += f"_THETA={omega}\n_STEPSIZE=0.5\n_START={start}\n_X={x}\n_Y=2\n_2THETACOUNTS\n"
        text += "".join(f"{start + n / 2}\t{count}\n" for n, count in enumerate(counts))
    return text.encode()


def build_xrdml(ranges):
    text = "<xrdMeasurements><xrdMeasurement><anodeMaterial>Co</anodeMaterial>"
    for start, counts, seconds, x, is_rocking, omega in ranges:
        angles = format_numbers(start + np.arange(len(counts)) / 2)
        text += f"""<scan><dataPoints><positions axis="{"Omega" if is_rocking else "2Theta"}">
            <listPositions>{angles}</listPositions></positions>
            <positions axis="X"><commonPosition>{x}</commonPosition></positions>
            <positions axis="Y"><commonPosition>2</commonPosition></positions>
            <positions axis="{"Phi" if is_rocking else "Omega"}">
            <commonPosition>{omega}</commonPosition></positions>
            <commonCountingTime>{seconds}</commonCountingTime>
            <beamAttenuationFactors>{format_numbers([2] * len(counts))}</beamAttenuationFactors>
            <counts>{format_numbers(np.array(counts) / 2)}</counts></dataPoints></scan>"""
    return f"{text}</xrdMeasurement></xrdMeasurements>".encode()


def build_ras(ranges):
    text = "*RAS_DATA_START\n"
    for start, counts, seconds, x, is_rocking, omega in ranges:
        keys = {"HW_XG_TARGET_NAME": "Co", "MEAS_SCAN_STEP": 0.5, "MEAS_SCAN_SPEED": 30 / seconds}
        keys["MEAS_SCAN_SPEED_UNIT"] = "deg/min"
        keys["MEAS_SCAN_AXIS_X"] = "Omega" if is_rocking else "TwoThetaOmega"
        for n, (name, value) in enumerate((("X", x), ("Y", 2), ("Omega", omega))):
            keys |= {f"MEAS_COND_AXIS_NAME-{n}": name, f"MEAS_COND_AXIS_POSITION-{n}": value}
        text += "*RAS_HEADER_START\n" + "".join(f'*{k} "{v}"\n' for k, v in keys.items())
        rows = "".join(f"{start + n / 2} {count} 1\n" for n, count in enumerate(counts))
        text += f"*RAS_HEADER_END\n*RAS_INT_START\n{rows}*RAS_INT_END\n"
    return text.encode()


def build_rasx(ranges):
    members = {}
    for n, (start, counts, seconds, x, is_rocking, omega) in enumerate(ranges):
        rows = "".join(f"{start + i / 2}\t{count}\t1\n" for i, count in enumerate(counts))
        members[f"Data{n}/Profile{n}.txt"] = rows
        members[f"Data{n}/MesurementConditions{n}.xml"] = f"""<MeasurementConditions>
            <TargetName>Co</TargetName><Axis Name="X" Position="{x}"/><Axis Name="Y" Position="2"/>
            <Axis Name="Omega" Position="{omega}"/>
            <ScanInformation><AxisName>{"Omega" if is_rocking else "TwoTheta"}</AxisName>
            <Step>0.5</Step><Speed>{seconds}</Speed><SpeedUnit>sec</SpeedUnit></ScanInformation>
            </MeasurementConditions>"""
    return members


def build_brml(ranges):
    members = {}
    for n, (start, counts, seconds, x, is_rocking, omega) in enumerate(ranges):
        data = "".join(f"<Datum>1,8.3,{count},0</Datum>" for count in counts)
        members[f"Experiment{n}/RawData0.xml"] = f"""<RawData><DataRoute RouteFlag="Measured">
            <TimePerStep>{seconds}</TimePerStep>
            <ScanAxisInfo AxisId="{"Theta" if is_rocking else "TwoTheta"}"><Start>{start}</Start>
            <Stop>{start + (len(counts) - 1) / 2}</Stop></ScanAxisInfo>{data}
            <RawDataView Start="2" Length="1"><Recording LogicName="ScanCounter"/></RawDataView>
            </DataRoute><TubeMaterial>Co</TubeMaterial><Drives>
            <InfoData LogicName="X"><Position Value="{x}"/></InfoData>
            <InfoData LogicName="Theta"><Position Value="{omega}"/></InfoData>
            <InfoData LogicName="Y"><Position Value="2"/></InfoData></Drives></RawData>"""
    return members


SUFFIXES = {
    build_raw3: "raw",
    build_raw4: "raw",
    **{
        f: f.__name__.removeprefix("build_")
        for f in (build_uxd, build_xrdml, build_ras, build_rasx, build_brml)
    },
}


def write_scan_file(directory, build, *ranges):
    path, content = directory / f"a.{SUFFIXES[build]}", build(ranges)
    if isinstance(content, bytes):
        path.write_bytes(content)
        return path
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(content):
            archive.writestr(name, content[name])
    return path


def make_range(counts=PEAK, start=30, seconds=1, x=0, is_rocking=False, omega=15):
    return start, counts, seconds, x, is_rocking, omega


@pytest.mark.parametrize("build", SUFFIXES)
class TestEachFormat:
    def test_a_map_keeps_its_order_and_positions(self, tmp_path, build):
        scans = read_scans(
            write_scan_file(tmp_path, build, *(make_range(PEAK + x, x=x) for x in range(12)))
        )
        assert [scan.position for scan in scans] == [(x, 2) for x in range(12)]
        np.testing.assert_array_equal(scans[11].pattern.intensity, PEAK + 11)
        np.testing.assert_array_equal(scans[11].pattern.axis, 30 + np.arange(7) / 2)
        assert scans[11].pattern.wavelength == 1.78897

    def test_ranges_are_joined_at_one_counting_time(self, tmp_path, build):
        pattern = read_pattern(
            write_scan_file(tmp_path, build, make_range(), make_range(4 * PEAK, 35, seconds=4))
        )
        np.testing.assert_array_equal(pattern.axis, 30 + np.arange(17) / 2)
        np.testing.assert_array_equal(pattern.intensity, [*PEAK, *[np.nan] * 3, *PEAK])

    def test_repeats_are_averaged_and_a_series_is_not(self, tmp_path, build):
        repeats = read_pattern(write_scan_file(tmp_path, build, make_range(), make_range(PEAK + 4)))
        np.testing.assert_array_equal(repeats.intensity, PEAK + 2)
        assert (
            len(
                read_scans(
                    write_scan_file(tmp_path, build, make_range(), make_range(np.roll(PEAK, 2)))
                )
            )
            == 2
        )

    def test_a_rocking_curve_is_refused_or_named(self, tmp_path, build, caplog):
        with pytest.raises(InputError, match="rocking curve"):
            read_scans(write_scan_file(tmp_path, build, make_range(is_rocking=True)))
        assert (
            len(
                read_scans(
                    write_scan_file(tmp_path, build, make_range(is_rocking=True), make_range())
                )
            )
            == 1
        )
        assert "Scan 1 of a." in caplog.text

    @pytest.mark.parametrize("two_theta_step", [0, 0.2])
    def test_reciprocal_space_map_is_refused(self, tmp_path, build, two_theta_step):
        ranges = [make_range(start=30 + two_theta_step * n, omega=15 + n / 100) for n in range(5)]
        with pytest.raises(InputError, match="it is a reciprocal-space map"):
            read_scans(write_scan_file(tmp_path, build, *ranges))

    def test_omega_steps_of_sites_repeats_and_ranges_are_read(self, tmp_path, build):
        sites = [make_range(x=n, omega=15 + n / 100) for n in range(5)]
        assert len(read_scans(write_scan_file(tmp_path, build, *sites))) == 5
        repeats = [make_range(omega=omega) for omega in (15, 15.004, 15.001, 15.002)]
        assert len(read_scans(write_scan_file(tmp_path, build, *repeats))) == 1
        ranges = [make_range(start=30 + 3 * n, omega=15 + 1.5 * n) for n in range(4)]
        assert read_pattern(write_scan_file(tmp_path, build, *ranges)).axis[-1] == 42

    def test_a_scan_of_zeros_is_read(self, tmp_path, build):
        pattern = read_pattern(write_scan_file(tmp_path, build, make_range(0 * PEAK)))
        np.testing.assert_array_equal(pattern.intensity, 0 * PEAK)


@pytest.mark.parametrize("build", [build_raw3, build_raw4, build_uxd])
def test_generated_files_agree_with_geddes(tmp_path, build):
    pattern = pytest.importorskip("geddes").read(
        str(write_scan_file(tmp_path, build, make_range()))
    )
    np.testing.assert_array_equal([pattern.x, pattern.y], [30 + np.arange(7) / 2, PEAK])


@pytest.mark.parametrize("build", [build_raw3, build_raw4, build_ras])
def test_truncated_map_yields_complete_scans(tmp_path, build, caplog):
    path = write_scan_file(tmp_path, build, *(make_range(x=x) for x in range(3)))
    path.write_bytes(path.read_bytes()[:-20])
    assert len(read_scans(path)) == 2
    assert "cut short after scan 2" in caplog.text
    path.write_bytes(build([make_range()])[:-20])
    with pytest.raises(InputError, match="cut short"):
        read_scans(path)


@pytest.mark.parametrize(
    ("signature", "message"),
    [("RAW ", "version 1"), ("RAW_1.06", "STOE"), ("FI\0\0", "Rigaku"), ("?", "not Bruker")],
)
def test_unsupported_raw_variant_is_identified(write, signature, message):
    with pytest.raises(InputError, match=f"{message}.*Export it as"):
        read_scans(write("a.raw", signature + "\0" * 900))


@pytest.mark.parametrize(
    ("layout", "data"),
    [
        ("STD", " 1   100 2123456 1   300       0"),
        ("", "     100  123456     300"),
        ("ESD", "   100.0    10.0123456.0   351.4   300.0    17.3"),
        ("FXY", "3000 100\n3050 123456\n3100 300"),
    ],
)
def test_gsas_records_are_read_with_any_suffix(write, layout, data):
    for name in ("a.gsas", "a.raw", "a.dat"):
        pattern = read_pattern(
            write(name, f"title\nBANK 1 3 1 CONST 3000 50 0 0 {layout}\n{data}\n")
        )
        np.testing.assert_array_equal(pattern.axis, [30, 30.5, 31])
        np.testing.assert_array_equal(pattern.intensity, [100, 123456, 300])


def test_time_of_flight_is_refused(write):
    with pytest.raises(InputError, match="time of flight"):
        read_scans(write("a.gsa", "title\nBANK 1 3 3 SLOG 1 2 0.1 0 FXYE\n1 2 3\n2 2 3\n3 2 3\n"))


def test_xml_entities_are_refused(write):
    text = '<!DOCTYPE a [<!ENTITY b "1 2 3">]><xrdMeasurements>&b;</xrdMeasurements>'
    with pytest.raises(InputError, match="XML entities"):
        read_scans(write("a.xrdml", text))


def test_too_many_points_are_refused(tmp_path):
    with pytest.raises(TooLargeError, match="limit"):
        read_scans(write_scan_file(tmp_path, build_raw3, make_range(np.ones(100_001))))


def test_declared_omega_step_axis_is_refused(write):
    text = build_xrdml([make_range(), make_range(omega=16)]).decode()
    text = text.replace("<xrdMeasurement>", '<xrdMeasurement measurementStepAxis="Omega">')
    with pytest.raises(InputError, match="reciprocal-space map"):
        read_scans(write("a.xrdml", text))


@pytest.mark.parametrize(("two_theta", "expected_start"), [(None, 30), (30, 30), (50, 50)])
def test_omega_two_theta_axis_is_converted(write, two_theta, expected_start):
    text = build_ras([make_range(start=15)]).decode().replace("TwoThetaOmega", "OmegaTwoTheta")
    drive = f'*MEAS_COND_AXIS_NAME-9 "TwoTheta"\n*MEAS_COND_AXIS_POSITION-9 "{two_theta}"\n'
    pattern = read_pattern(
        write("a.ras", text.replace("*RAS_HEADER_END", f"{drive}*RAS_HEADER_END"))
    )
    np.testing.assert_allclose(pattern.axis, expected_start + np.arange(7))
