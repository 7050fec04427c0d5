import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aml
from aml.core.errors import InputError


def pick_examples(library, classes, each=3):
    rng = np.random.default_rng(100)
    members = {name: np.flatnonzero(library.labels == name) for name in classes}
    return {
        int(site): f"phase {name}"
        for name in classes
        for site in rng.choice(members[name], each, replace=False)
    }


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"kernel": "cosine"}, {"backend": "aria"}], ids=str)
def test_three_examples_a_phase_label_most_of_fe_ga_pd(fe_ga_pd, options):
    result = aml.map_library(fe_ga_pd, examples=pick_examples(fe_ga_pd, range(5)), **options)
    given = [result.names[label] for label in result.phase_map.labels]
    assert np.mean(np.array(given) == [f"phase {label}" for label in fe_ga_pd.labels]) > 0.88
    np.testing.assert_allclose(result.phase_map.probabilities.sum(axis=1), 1)
    assert result.unlike.mean() < 0.2


@pytest.mark.slow
def test_phase_without_example_is_uncertain_and_suggested_first(library):
    result = aml.map_library(library, examples=pick_examples(library, [0, 1]))
    unseen = library.labels == 2
    assert result.unlike[unseen].mean() > 0.9 > 0.3 > result.unlike[~unseen].mean()
    assert result.phase_map.confidence[result.unlike].max() < 0.56
    assert not result.phase_map.converged and result.phase_map.uncertainty > 0.9 * unseen.mean()
    assert unseen[result.label_next[0]] and not unseen[result.label_next].all()


@pytest.mark.parametrize(
    ("examples", "options", "cause"),
    [
        ({0: "a", 1: "A"}, {}, "at least two classes"),
        ({0: "a", 120: "b"}, {}, "no site 120"),
        ({0: "a", "B7": "b"}, {}, "no site 'B7'"),
        ({0: "a", "0": "b"}, {}, "two different classes"),
        ({0: "a", 1: None}, {}, "name of a class"),
        ([0, 1], {}, "dictionary"),
        ({0: "a", 1: "b"}, {"phases": 3}, "2 classes, not 3"),
        ({0: "a", 1: "b"}, {"exclude": [1]}, "it is excluded"),
        ({0: "a", 5: "b"}, {}, "its scan is dead"),
    ],
)
def test_examples_that_cannot_be_used_are_refused(library, examples, options, cause):
    library = replace(library, patterns=library.patterns * (np.arange(120) != 5)[:, None])
    with pytest.raises(InputError, match=cause):
        aml.map_library(library, examples=examples, **options)


@pytest.mark.slow
def test_command_writes_probabilities_and_reads_its_suggestions(cli, tmp_path):
    library = aml.load_library("simulated")
    first = pick_examples(library, [0, 1])
    pd.Series(first, name="phase").to_csv("few.csv", index_label="site")
    words = ["map", "--library", "simulated", "--examples", "few.csv"]
    assert "Unlike any example" in cli(*words, "--out", "a")[1]
    classes = pd.read_csv("a/classes.csv")
    np.testing.assert_allclose(classes["p(phase 0)"] + classes["p(phase 1)"], 1, atol=1e-3)
    assert classes["region_name"].equals(pd.read_csv("a/phase_map.csv")["region_name"])
    assert "6 labelled examples" in (tmp_path / "a/report.html").read_text()

    asked = pd.read_csv("a/label_next.csv")
    asked.loc[:5, "phase"] = library.labels[asked["site"][:6]]
    asked["phase"] = asked["phase"].map("Phase {:.0f}".format, na_action="ignore")
    asked.to_csv("more.csv", index=False)
    assert cli(*words, "--examples", "more.csv", "--out", "b")[0] == 0
    before, after = (json.loads((tmp_path / f"{n}/summary.json").read_text()) for n in "ab")
    assert len(after["examples"]) == 12 and after["fmi"] > before["fmi"]
