import pytest

from aml.readers.filename_filter import find_unrelated_files

NUMBERED = {"LaB6_standard.xy": "6", "Si_100.xy": "100", "Si_111.xy": "111", "dark_001.xy": "1"}


@pytest.mark.parametrize("form", ["{}.xy", "scan_{}.xy", "FeGaPd_{}.xy"])
@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_unrelated_files_are_detected_at_any_scan_count(form, count):
    scans = {form.format(site): str(site) for site in range(20, 20 + count)}
    assert set(find_unrelated_files(NUMBERED | scans, set(scans.values()))) == set(NUMBERED)


def test_background_of_requested_site_is_unrelated():
    assert set(find_unrelated_files({"A27_bkg.xy": "A27"}, {"A27"})) == {"A27_bkg.xy"}


def test_name_with_extra_word_is_unrelated():
    assert set(find_unrelated_files({"A27_kapton.xy": "A27", "A3.xy": "A3"}, {"A3"})) == {
        "A27_kapton.xy"
    }


@pytest.mark.parametrize(
    "names",
    [
        ["wafer_A17.xy"],
        ["A1.xy", "A17_retry.xy", "A17 (2).xy", "A17 - Copy (3).xy"],
        ["wafer_A1.xy", "wafer_A2.xy", "wafer_A17_retry2.xy", "A17.xy"],
        ["A1_2027-01-31T23-59-00.xy", "A17_2027-02-01T00-04-00.xy"],
        ["A1 31Jan2027 11.59PM.xy", "A17 01Feb2027 12.04AM.xy"],
        ["0001_A1_3fa9c01b.xy", "0002_A17_77de0c2a.xy"],
        [f"{night}_A{n}.xy" for night, ns in (("one", "123"), ("two", "4567")) for n in ns],
    ],
)
def test_common_name_styles_are_accepted(names):
    ids = {name: "A17" if "A17" in name else name[name.index("A") :][:2] for name in names}
    assert find_unrelated_files(ids, ()) == {}
