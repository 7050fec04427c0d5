import base64
import json
import re
import shlex
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from library_files import write_library
from matplotlib.figure import Figure
from synthetic_identifications import make_identification

import aml
from aml.core.errors import InputError
from aml.datasets.source import Source
from aml.reports.crystals import build_identification_report
from aml.reports.maps import build_result_report
from aml.reports.report import Report
from aml.reports.runs import build_run_report, refresh_outputs, save_run
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run

MARKUP = '"><script>alert(1)</script><img src=x>{{ 7*7 }}'


def parse_html(path):
    return BeautifulSoup(Path(path).read_text(), "html.parser")


def join_report_text(report):
    return " ".join([*report.cautions, *report.verdict, *map(" ".join, report.sections.values())])


def make_small_figure(title="t"):
    figure = Figure(figsize=(1, 1))
    figure.suptitle(title)
    return figure


@pytest.fixture(scope="module")
def result(library):
    return aml.map_library(library, kernel="cosine")


def test_page_escapes_markup_and_has_no_external_urls(tmp_path):
    table = pd.DataFrame({MARKUP: [MARKUP]})
    Report(
        MARKUP,
        [MARKUP, MARKUP],
        {"rows": table},
        {},
        {"figure": lambda: make_small_figure(MARKUP)},
        cautions=[MARKUP],
        summary_tables={MARKUP: table},
        captions={"figure": MARKUP},
        sections={MARKUP: [MARKUP]},
        command=MARKUP,
    ).save(tmp_path)
    page = parse_html(tmp_path / "report.html")
    assert page.get_text().count(MARKUP) == 12 and not page("script")
    assert [image["alt"] for image in page("img")] == [MARKUP]
    urls = [tag[key] for key in ("src", "href") for tag in page(attrs={key: True})]
    assert all(url.startswith("data:") for url in urls)
    assert not re.search(r"url\(|@import", page.style.string)
    assert MARKUP in ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()


def test_page_embeds_saved_files_and_builds_each_figure_once(tmp_path):
    factory_calls = []
    report = Report(
        "T",
        [],
        {"a": pd.DataFrame({"x": [1]})},
        {},
        {"b": lambda: factory_calls.append(1) or make_small_figure()},
    )
    report.save(tmp_path)
    page = parse_html(tmp_path / "report.html")
    for url, name in ((page.img["src"], "b.png"), (page.a["href"], "a.csv")):
        assert base64.b64decode(url.partition(",")[2]) == (tmp_path / name).read_bytes()
    assert factory_calls == [1] and (tmp_path / "b.pdf").read_bytes().startswith(b"%PDF")
    assert report.html() == (tmp_path / "report.html").read_text()


def test_saving_fewer_formats_deletes_stale_figures_and_keeps_user_files(tmp_path):
    report = Report("T", [], {}, {}, {"b": make_small_figure})
    (tmp_path / "report.html").write_text("mine")
    report.save(tmp_path, "SVG, pdf")
    (tmp_path / "b.pdf").write_text("mine")
    report.save(tmp_path, "png")
    file_names = {file.name for file in tmp_path.glob("[!.]*")}
    assert file_names == {"b.png", "b.pdf", "verdict.txt", "report.html", "report-aml.html"}
    assert (tmp_path / "report.html").read_text() == (tmp_path / "b.pdf").read_text() == "mine"
    with pytest.raises(InputError, match="png, svg, pdf"):
        report.save(tmp_path, "jpeg")


def test_page_size_is_bounded():
    table = pd.DataFrame(np.ones((50_000, 3)))
    text = Report(
        "T", [], {"big": table}, {}, {f"f{n}": make_small_figure for n in range(26)}
    ).html()
    assert text.count("<img") == 24 and "folder of results: 2." in text
    assert "50,000 rows" in text and len(text) < 100_000


def test_findings_give_region_sizes_and_composition_ranges(library, result):
    verdict = build_result_report(result, library.labels).verdict
    assert f"{len(np.unique(library.labels))} phase regions" in verdict[0]
    for number in np.unique(result.phase_map.labels):
        (line,) = [line for line in verdict if line.startswith(f"Region {number} ")]
        first_element_fractions = library.compositions[result.phase_map.labels == number, 0]
        assert (
            f"{len(first_element_fractions)} sites" in line
            and f"{first_element_fractions.min():.2f} to {first_element_fractions.max():.2f}"
            in line
        )


def test_simulated_data_and_emulated_backend_are_labelled(result):
    partial_map = replace(result.phase_map, measured=np.arange(120) % 2 == 0)
    emulated = replace(result.settings, kernel="quantum", backend="aria")
    report = build_result_report(replace(result, phase_map=partial_map, settings=emulated))
    figure = report.figure_factories["phase_map"]()
    figure_texts = [figure.get_suptitle(), *(text.get_text() for text in figure.legends[0].texts)]
    assert not re.search(
        "measured|hardware", " ".join([join_report_text(report), *figure_texts]), re.IGNORECASE
    )
    assert "simulated" in report.cautions[0] and "emulated" in report.cautions[1]
    assert not build_result_report(replace(result, title="Fe-Ga-Pd")).cautions


def test_identification_verdict_lists_phases_first():
    report = build_identification_report(make_identification({"bcc": [1, 0.5], "fcc": [0, 0.5]}))
    assert report.verdict[0] == "2 crystal phases were found: bcc, fcc."
    assert report.summary_tables["Crystal phases"]["Found in"].tolist() == [2, 1]


@pytest.mark.slow
def test_property_has_table_finding_and_uncertainty_figure(library, tmp_path):
    values = np.where(np.arange(120) >= 60, np.nan, library.compositions[:, 0])
    property_library = replace(library, properties={"Hc <A/m>": values})
    summary = aml.save_result(
        aml.map_library(property_library, kernel="cosine", maximise="Hc <A/m>"),
        tmp_path,
        figures="svg",
    )
    assert summary["best"]["measured_site"] == np.nanargmax(values)
    assert (
        f"{np.nanmax(values):.4g}"
        in parse_html(tmp_path / "report.html").find(class_="lead").string
    )
    predicted = pd.read_csv(tmp_path / "properties.csv")["Hc <A/m> predicted"]
    np.testing.assert_allclose(predicted, library.compositions[:, 0], atol=0.05)
    figure_texts = set(ElementTree.parse(tmp_path / "property_1_Hc_A_m_.svg").getroot().itertext())
    assert {"Uncertainty of Hc <A/m>", "Best"} <= figure_texts
    aml.save_result(aml.map_library(library, kernel="cosine"), tmp_path)
    assert not [*tmp_path.glob("propert*")]


@pytest.mark.slow
def test_objective_and_crystal_figures_precede_other_properties(library):
    property_library = replace(
        library, properties=dict(zip("ab", library.compositions.T, strict=False))
    )
    crystal_report = Report("", [], {}, {}, {"phase_diagram": make_small_figure})
    report = build_result_report(
        aml.map_library(property_library, kernel="cosine", maximise="b"),
        crystal_report=crystal_report,
    )
    assert [*report.figure_factories][-3:] == ["property_2_b", "phase_diagram", "property_1_a"]


@pytest.mark.slow
def test_map_page_lists_omissions_and_its_command_reproduces_it(cli, library, monkeypatch):
    patterns = library.patterns.copy()
    patterns[17] = 0
    write_library(replace(library, patterns=patterns), Path("my wafer"))
    Path("my wafer/scans/notes.txt").write_text("cracked")
    file_options = "--compositions", "my wafer/sites.csv", "--patterns", "my wafer/scans"
    options = "--kernel", "cosine", "--phases", 2, "--exclude-range", "44:44.2", "--figures", "svg"
    assert cli("map", *file_options, *options, "--out", "first")[0] == 0
    page = parse_html("first/report.html")
    omissions = page.find("h2", string="What was left out").find_next("ul").get_text()
    assert all(part in omissions for part in ("dead: 17", "notes.txt", "44 to 44.2"))
    assert "given as 2" in page.get_text() and Path("first/heat_map.svg").exists()
    monkeypatch.chdir("first")
    assert cli(*shlex.split(page.pre.string)[1:], "--out", "again")[0] == 0
    assert Path("again/report.html").read_text() == Path("report.html").read_text()


@pytest.mark.slow
def test_refresh_updates_tables_and_marks_page_outdated(library, tmp_path):
    campaign = aml.Campaign(library.sites, library.axis, kernel="cosine", phases=3)
    assert "no map yet" in build_run_report(campaign.record).verdict[0]
    stop = aml.run_campaign(campaign, aml.ReplayedLibrary(library), budget=8)
    save_run(campaign.record, tmp_path, stop, library.labels, figures="png")
    assert parse_html(tmp_path / "report.html").find(id="outdated").has_attr("hidden")
    figure, site = (
        (tmp_path / "phase_map.png").read_bytes(),
        next(iter(campaign.record.journal.good_scans)),
    )
    before = json.loads((tmp_path / "summary.json").read_text())
    campaign.correct(site, region := int(campaign.phase_map().labels[site] + 1) % 3)
    campaign.phase_map()

    refresh_outputs(campaign.record, tmp_path, library.labels)
    after = json.loads((tmp_path / "summary.json").read_text())
    assert pd.read_csv(tmp_path / "phase_map.csv")["phase"][site] == region
    assert after["fmi"] != before["fmi"] and after["stopped"] == "budget"
    assert (tmp_path / "phase_map.png").read_bytes() == figure
    assert not parse_html(tmp_path / "report.html").find(id="outdated").has_attr("hidden")

    refresh_outputs(campaign.record, tmp_path, library.labels, figures=True)
    page = parse_html(tmp_path / "report.html")
    assert (tmp_path / "phase_map.png").read_bytes() != figure
    assert page.find(id="outdated").has_attr("hidden")
    assert "set the region of 1 site" in page.get_text() and "budget is spent" in page.get_text()


def test_replay_report_lists_skipped_files(library, tmp_path):
    annotated_library = replace(
        library, passed_over={"blank.xy": "no site has its id"}, notes=("wt% → at%.",)
    )
    start_run(
        tmp_path, Source("simulated"), annotated_library, {"kernel": "cosine"}, Plan()
    ).close()
    with aml.Record.open(tmp_path) as record:
        text = join_report_text(build_run_report(record))
    assert "Passed over blank.xy: no site has its id." in text and "wt% → at%." in text


def test_run_report_credits_public_data(library):
    record = aml.Campaign(library.sites, library.axis, kernel="cosine").record
    assert "Credit" not in join_report_text(build_run_report(record))
    record.notes = replace(record.notes, source=Source("fe-ga-pd"))
    assert "Credit: Long et al." in join_report_text(build_run_report(record))
