import pytest
from library_files import write_library

import aml
from aml.datasets.source import Source
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run


@pytest.mark.parametrize(
    ("table", "over", "title", "directory"),
    [
        ("Fe,Ga,Pd\n0.8,0.1,0.1\n0.5,0.3,0.2", None, "Fe-Ga-Pd", "fe-ga-pd"),
        ("x,y\n0,0\n3,5", None, "Wafer", "wafer"),
        ("../T/K\n300\n400", "../T/K", "../T/K series", "t-k-series"),
    ],
)
def test_live_run_title_and_directory_use_system_name(tmp_path, table, over, title, directory):
    (file := tmp_path / "sites.csv").write_text(table)
    source = Source.from_options(over=over, compositions=file, watch=tmp_path)
    sites, _ = aml.read_sites(file, source.columns)
    start_run(tmp_path, source, sites, {"kernel": "cosine"}, Plan()).close()
    assert (aml.Record.open(tmp_path).notes.title, source.name) == (title, directory)


def test_library_title_uses_elements_instead_of_file_names(tmp_path):
    table, scans = write_library(aml.simulate_library(4, phases=2, points=50), tmp_path)
    assert Source.from_options(compositions=table, patterns=scans).load().title == "A-B-C"
