"""Run time of every feature, through the Python API and the CLI, on a small and a large library.

    python benchmarks/scale.py [--rows NAME ...] [--through python command] [--sizes small large]

The first row, `numpy.loadtxt` on each scan, is a baseline for the machine's speed. The libraries
are simulated. Identification needs scans of real structures, so `identify` and `components`
(identification without candidates) use a separate library.
"""

import argparse
import compileall
import os
import subprocess
import sys
import traceback
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import import_test_module, time_call, write_library

import aml

known_crystals = import_test_module("known_crystals")


class Size(NamedTuple):
    site_count: int
    point_count: int
    crystal_site_count: int


SIZES = {"small": Size(50, 800, 50), "large": Size(10_000, 4_000, 1_000)}
BUDGET = 40  # sites of a run or a plan
EXAMPLE_COUNT = 15  # labelled sites


class Inputs:
    """Benchmark inputs, each generated and written to `directory` on first use."""

    def __init__(self, size, directory):
        self.size, self.directory = size, directory

    @cached_property
    def library(self):
        library = aml.simulate_library(self.size.site_count, points=self.size.point_count, seed=9)
        first, second, _ = library.compositions.T
        return replace(library, properties={"hardness": np.sin(4 * first) + second})

    @cached_property
    def examples(self):
        return {site: f"phase {self.library.labels[site]}" for site in range(EXAMPLE_COUNT)}

    @cached_property
    def files(self):
        table, scan_directory = write_library(self.library, self.directory)
        pd.read_csv(table).assign(**self.library.properties).to_csv(table, index=False)
        labelled = pd.Series(self.examples, name="phase").rename_axis("id")
        labelled.to_csv(self.directory / "examples.csv")
        return table, scan_directory, self.directory / "labels.csv"

    @property
    def options(self):
        """The input options. One read fills the cache, as a user's first command would."""
        aml.read_library(*self.files)
        return "--compositions sites.csv --patterns scans --labels labels.csv"

    @property
    def unlabelled_options(self):
        aml.read_library(*self.files[:2])
        return "--compositions sites.csv --patterns scans"

    @cached_property
    def crystals(self):
        return known_crystals.make_ternary_library(self.size.crystal_site_count)

    @cached_property
    def crystal_options(self):
        write_library(self.crystals, self.directory / "crystals")
        (cif_directory := self.directory / "cifs").mkdir()
        for name in known_crystals.CRYSTALS:
            (cif_directory / f"{name}.cif").write_text(known_crystals.format_cif(name))
        return "--compositions crystals/sites.csv --patterns crystals/scans --wavelength Cu"

    def prepare_command(self, line, options=None):
        arguments = [sys.executable, "-m", "aml", *f"{line} {options or self.options}".split()]
        return partial(
            subprocess.run, arguments, cwd=self.directory, stdout=subprocess.DEVNULL, check=True
        )


def wrap_with_empty_cache(function, inputs):
    def run():
        with patch.dict(os.environ, AML_CACHE_DIR=str(cache_directory.name)):
            function()

    cache_directory = TemporaryDirectory(dir=inputs.directory)
    return run


def prepare_cached_read(inputs):
    aml.read_library(*inputs.files)
    return partial(aml.read_library, *inputs.files)


def replay_campaign(library, **settings):
    with aml.Campaign(library.sites, library.axis, **settings) as campaign:
        aml.run_campaign(campaign, aml.ReplayedLibrary(library), budget=BUDGET, early_stop=False)


def run_study(function, library, *target):
    return function(aml.Problem.from_library(library, *target))


def load_with_numpy(directory):
    for file in directory.iterdir():
        np.loadtxt(file)


RUN_COMMAND = f"run --budget {BUDGET} --no-early-stop"
# Each row has one function per entry of `INTERFACES`. It maps `Inputs` to the callable to time.
ROWS = {
    "read": (
        lambda i: wrap_with_empty_cache(partial(aml.read_library, *i.files), i),
        lambda i: wrap_with_empty_cache(i.prepare_command("inspect"), i),
    ),
    "reread": (prepare_cached_read, lambda i: i.prepare_command("inspect")),
    "map": (lambda i: partial(aml.map_library, i.library), lambda i: i.prepare_command("map")),
    "examples": (
        lambda i: partial(aml.map_library, i.library, examples=i.examples),
        lambda i: i.prepare_command("map --examples examples.csv"),
    ),
    "plan": (
        lambda i: partial(aml.plan_sites, i.library.sites, BUDGET),
        lambda i: i.prepare_command(f"plan --budget {BUDGET}", f"--compositions {i.files[0].name}"),
    ),
    "run": (
        lambda i: partial(replay_campaign, i.library),
        lambda i: i.prepare_command(RUN_COMMAND),
    ),
    "search": (
        lambda i: partial(replay_campaign, i.library, maximise="hardness"),
        lambda i: i.prepare_command(f"{RUN_COMMAND} --maximise hardness"),
    ),
    "published": (
        lambda i: partial(replay_campaign, i.library, method="published", phases=5),
        lambda i: i.prepare_command(f"{RUN_COMMAND} --method published --phases 5"),
    ),
    "identify": (
        lambda i: partial(aml.identify, i.crystals, known_crystals.make_candidates()),
        lambda i: i.prepare_command("identify --candidates cifs", i.crystal_options),
    ),
    "components": (
        lambda i: partial(aml.identify, i.crystals),
        lambda i: i.prepare_command("identify", i.crystal_options),
    ),
    "compare": (
        lambda i: partial(aml.compare, i.library, ["quantum"], ["entropy"], 2),
        lambda i: i.prepare_command("compare --kernels quantum --acquisitions entropy --seeds 2"),
    ),
    "benchmark": (
        lambda i: partial(aml.few_shot_study, i.library),
        lambda i: i.prepare_command("benchmark"),
    ),
    "diagnose": (
        lambda i: partial(run_study, aml.diagnose, i.library),
        lambda i: i.prepare_command("diagnose"),
    ),
    "train": (
        lambda i: partial(run_study, aml.train_encoding, i.library),
        lambda i: i.prepare_command("train"),
    ),
    "regress": (
        lambda i: partial(run_study, aml.head_to_head, i.library, "hardness"),
        lambda i: i.prepare_command("regress --target hardness", i.unlabelled_options),
    ),
    "descent": (
        lambda i: partial(run_study, aml.double_descent, i.library, "hardness"),
        lambda i: i.prepare_command("descent --target hardness", i.unlabelled_options),
    ),
}
INTERFACES = ("python", "command")


def warm_up():
    """Compile the Numba functions, as the first use after installation does; import TensorFlow.

    No timing then includes compilation, and only CLI timings include the import.
    """
    compileall.compile_dir(aml.__path__[0], quiet=1)  # as pip does at installation
    for name in aml.__all__:
        getattr(aml, name)
    aml.few_shot_study(library := aml.simulate_library(30, seed=8), sizes=[5])
    with TemporaryDirectory() as directory:
        aml.save_result(aml.map_library(library), directory)
    aml.identify(
        crystals := known_crystals.make_ternary_library(4), known_crystals.make_candidates()
    )
    aml.identify(crystals)


def time_row(prepare, inputs):
    """Return the seconds taken, or NaN on an exception, so that the remaining rows still run."""
    try:
        return time_call(prepare(inputs))[0]
    except Exception:
        traceback.print_exc()
        return np.nan


def benchmark_size(size, rows, interfaces):
    with (
        TemporaryDirectory() as directory,
        patch.dict(os.environ, AML_CACHE_DIR=f"{directory}/cache"),
    ):
        inputs = Inputs(SIZES[size], Path(directory))
        loadtxt_seconds, _ = time_call(partial(load_with_numpy, inputs.files[1]))
        columns = {interface: {} for interface in interfaces}
        columns[interfaces[0]]["numpy.loadtxt"] = loadtxt_seconds
        for row in rows:
            for interface in interfaces:
                columns[interface][row] = time_row(ROWS[row][INTERFACES.index(interface)], inputs)
                print(f"{size}, {interface}, {row}: {columns[interface][row]:.2f} s", flush=True)
    return {f"{size}, {interface}": column for interface, column in columns.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, choices in ("--rows", ROWS), ("--through", INTERFACES), ("--sizes", SIZES):
        parser.add_argument(option, nargs="+", choices=choices, default=list(choices))
    arguments = parser.parse_args()
    warm_up()
    table = {}
    for size in arguments.sizes:
        print(size, SIZES[size], flush=True)
        table |= benchmark_size(size, arguments.rows, arguments.through)
    print(f"| Seconds | {' | '.join(table)} |\n|---|{'---|' * len(table)}")
    for row in ("numpy.loadtxt", *arguments.rows):
        cells = (f"{column[row]:.2f}" if row in column else "" for column in table.values())
        print(f"| {row} | {' | '.join(cells)} |")
    sys.exit(any(np.isnan([*column.values()]).any() for column in table.values()))
