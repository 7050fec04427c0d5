import pytest

from aml.core.errors import InputError
from aml.core.library import Sites
from aml.mapping.prior import build_prior_state

FRACTIONS = [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.6, 0.4], [0.5, 0.5], [0.4, 0.6]]
IDS = ("A1", "A2", "A3", "A4", "A5", "A6")
SITES = Sites(FRACTIONS, ("Fe", "Ga"), IDS, [[x, x % 2] for x in range(6)])
EXPECTED_REGIONS = [-1, 0, 0, 1, 1, -1]


@pytest.fixture
def read(tmp_path):
    def read_regions(lines, sites=SITES):
        (path := tmp_path / "prior.csv").write_text(lines.replace("/", "\n") + "\n")
        return build_prior_state(path, sites)

    return read_regions


@pytest.mark.parametrize(
    "lines",
    [
        "nan/4/4.0/0/0/-1",
        "DFT regions/unknown/4.0e+00/4/0/0/?",
        "/4/4/0/0/",
        "phase//bcc Fe/BCC  Fe/fcc/fcc/",
        "Computed/unknown/phase A/phase A/phase B/phase B/unknown",
        "id,phase/a5,fcc/A04,fcc/A3,bcc/A2,bcc",
        "id;structure/A1;/A2;bcc/A3;bcc/A4;fcc/A5;fcc/A6;/B7;hcp",
        "A1,/A2,1/A3,1/A4,2/A5,2/A6,",
        "A2 bcc/A3 bcc/A4 fcc/A5 fcc",
        "A2 bcc Fe/A3 bcc Fe/A4 fcc/A5 fcc",
        "id,phase,region_name/-,-,-/A1,9,unknown/A2,7,/A3,7,/A4,8,fcc/A5,8,fcc",
        "site,phase/1,7/2,7/3,8/4,8",
        "x,y,region/5,1,/4,0,b/3,1,b/2,0,a/1,1,a/0,0,",
        "Ga (at%),Fe (at%),DFT/60,40,/50,50,b/40,60,b/30,70,a/20,80,a/10,90,",
        "Ga,phase/0.6,/0.5,b/0.4,b/0.3,a/0.2,a/0.1,",
        "id,Fe,Ga,phase/A1,.4,.6,/A2,.5,.5,b/A3,.6,.4,b/A4,.7,.3,a/A5,.8,.2,a/A6,.9,.1,",
    ],
)
def test_every_layout_gives_same_regions(read, lines):
    assert read(lines)["regions"] == EXPECTED_REGIONS


def test_sites_without_ids_are_counted_from_0_or_from_1(read):
    plain = Sites(FRACTIONS)
    assert read("id,phase/0,/1,a/2,a/3,b/4,b", plain)["regions"] == EXPECTED_REGIONS
    assert read("id,phase/2,a/3,a/4,b/5,b/6,", plain)["regions"] == EXPECTED_REGIONS
    with pytest.raises(InputError, match="from 0 or from 1"):
        read("id,phase/2,a/3,a/4,b/5,b", plain)


def test_confidence_is_the_weight(read):
    fact = read("id,phase,confidence (%)/A1,,/A2,a,50/A3,a,100/A4,b,80/A5,c,0")
    assert fact == {"regions": [-1, 0, 0, 1, -1, -1], "weights": [0, 0.5, 1, 0.8, 0, 0]}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("1/1/2/2", "4 labels, but there are 6 sites"),
        ("1/1/1/2/2/2/2", "7 labels, but there are 6 sites"),
        ("id/A1/A2/A3/A4/A5/A6", "6 different labels on 6 sites"),
        ("a/a/a/a/a/a", "only one region"),
        ("id,phase/A1,a/A2,b/B1,b", "ids B1, which this library lacks"),
        ("id,phase/A1,a/A2,b/A1,b", "'A1' two different labels"),
        ("id,DFT,CALPHAD/A1,a,b/A2,b,a", "columns: DFT, CALPHAD"),
        ("Fe,Ga/0.9,0.1/0.5,0.5", "no label column"),
        ("0.9,0.1,1/0.5,0.5,2", "heading row for its 3 columns"),
        ("id,Ni,Ti,phase/A1,0.9,0.1,a/A2,0.5,0.5,b", "lacks Fe, Ga"),
        ("Fe,Ga,T,phase/.9,.1,300,a/.5,.5,300,b/.9,.1,900,b/.5,.5,900,c", "one temperature"),
        ("id,phase,confidence/A1,a,high/A2,b,0.5/A3,b,0.5", "Line 2 .* 'high'"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(lines)


def test_hash_ids_of_another_library_keep_their_rows(read):
    lines = "id,Ga,phase/#B1,.6,/#B2,.5,b/#B3,.4,b/#B4,.3,a/#B5,.2,a/#B6,.1,"
    assert read(lines)["regions"] == EXPECTED_REGIONS
