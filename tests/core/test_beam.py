import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aml
from aml.core.errors import InputError
from aml.datasets.source import Source
from aml.store.plan import Plan
from aml.structures.beam_geometry import BeamGeometry
from aml.workflows.run_setup import start_run

ROWS = "30 5\n31 9\n32 4\n33 7\n"


def test_options_supply_undeclared_unit_and_wavelength(tmp_path):
    (tmp_path / "a.xy").write_text(ROWS)
    pattern = aml.read_pattern(tmp_path / "a.xy", unit="2theta", wavelength="mo")
    assert (pattern.unit, pattern.wavelength) == ("2theta", 0.7093)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "q_A"}, "given as q_A, but a.xy says"),
        ({"wavelength": "Co"}, "a.xy says that it is 1.5418"),
        ({"wavelength": "Zz"}, "or an anode"),
        ({"wavelength": "12.4"}, "must be in Å"),
        ({"wavelength": "nan"}, "above zero"),
        ({"unit": "degrees"}, "Unknown unit"),
    ],
)
def test_invalid_or_conflicting_option_is_refused(tmp_path, options, message):
    (tmp_path / "a.xy").write_text("# Wavelength: 1.5418\n# 2theta counts\n" + ROWS)
    assert aml.read_pattern(tmp_path / "a.xy", wavelength="Cu").wavelength == 1.5418
    with pytest.raises(InputError, match=message):
        aml.read_pattern(tmp_path / "a.xy", **options)


def test_live_run_refuses_different_wavelength(library, tmp_path):
    source = Source.from_options(wavelength="Cu", compositions="sites.csv", watch="scans")
    with start_run(tmp_path, source, library.sites, {}, Plan()) as campaign:
        assert campaign.record.wavelength == 1.5406
        with pytest.raises(InputError, match="wavelength"):
            campaign.tell(0, aml.Pattern(library.axis, library.patterns[0], None, 0.7093))


@pytest.mark.slow
def test_unit_and_wavelength_are_stored_and_exported(cli):
    arguments = (
        "--library",
        "simulated",
        "--kernel",
        "cosine",
        "--wavelength",
        "Cu",
        "--out",
        "out",
    )
    assert cli("run", *arguments, "--budget", 3)[0] == 0
    assert "was not changed" in cli("run", "--resume", "--out", "out", "--wavelength", "Mo")[2]
    status, output, _ = cli("run", "--resume", "--out", "out", "--budget", 4)
    summary = json.loads(Path("out/summary.json").read_text())
    assert (status, summary["unit"], summary["wavelength"]) == (0, "2theta", 1.5406)
    assert f"{summary['ari']:.3f}" in output
    assert pd.read_csv("out/steps.csv")["ari"].iloc[-1] == pytest.approx(summary["ari"])
    assert "--wavelength 1.5406" in summary["command"]
    assert set(pd.read_csv("out/regions.csv")["wavelength"]) == {1.5406}
    region = aml.read_pattern("out/regions/region_0.xy")
    assert (region.unit, region.wavelength) == ("2theta", 1.5406)


@pytest.mark.parametrize(
    "wavelength",
    [1.54, 1.541, 1.5405, 1.540598, 1.54178, 1.5418, 1.542, 0.71, 0.71073, 0.5608, 1.79, 1.9373],
)
def test_tube_wavelength_has_a_doublet(wavelength):
    assert BeamGeometry.from_axis("2theta", wavelength).doublet[0] == pytest.approx(
        wavelength, rel=0.003
    )


@pytest.mark.parametrize("wavelength", [0.56356, 0.562, 0.7126, 0.7, 1.5, 1.543, 1.5412])
def test_synchrotron_wavelength_is_used_as_given(wavelength):
    beam = BeamGeometry.from_axis("2theta", wavelength)
    assert beam.doublet is None
    assert beam.convert_axis_to_q(np.array(60.0)) == pytest.approx(20 * np.pi / wavelength)
