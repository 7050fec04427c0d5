"""Speed of the studies. The few-shot study is compared with one new GPflow VGP per subset."""

import subprocess
import sys
from tempfile import TemporaryDirectory

import numpy as np
from baselines import predict_with_gpflow_vgp
from common import load_fe_ga_pd, measure_median_seconds, print_metric, time_call

import aml
from aml.studies.subset_classification import draw_subsets, predict_classes


def time_command(*arguments):
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "aml", *arguments, "--out", directory]
        return time_call(lambda: subprocess.run(command, capture_output=True, check=True))[0]


if __name__ == "__main__":
    library = load_fe_ga_pd()
    aml.few_shot_study(library, sizes=[5])  # excludes the TensorFlow import from both timings
    seconds, study = time_call(lambda: aml.few_shot_study(library))
    grams, times, agreements = list(study.matrices.values()), [], []
    for labels in (library.labels[study.sites], (study.engineered > 0).astype(int)):
        for size in range(5, 20):
            for index in (size % 5, (size + 2) % 5):
                subset = draw_subsets(20, size, 20, 0)[index]
                fit_seconds, gpflow_classes = time_call(
                    lambda i=index, s=subset, y=labels: predict_with_gpflow_vgp(grams[i], s, y)
                )
                aml_classes = predict_classes(
                    np.array(grams), np.array([index]), subset[None], labels
                )[0]
                times.append(fit_seconds)
                agreements += list(np.delete(gpflow_classes == aml_classes, subset))
    print_metric("The whole study, for each of its 3,000 fits (ms)", 1000 * seconds / 3000)
    print_metric("A plain VGP, on 60 of them (ms)", 1000 * np.mean(times))
    print_metric("Speed-up", np.mean(times) / (seconds / 3000), 20)
    print_metric("Agreement of held-out predictions", np.mean(agreements), 0.98)

    problem = aml.Problem.from_library(library)
    print_metric(
        "Training on 20 patterns at 25 qubits (s)",
        measure_median_seconds(lambda: aml.train_encoding(problem, np.arange(0, 278, 14))),
        5,
        at_most=True,
    )
    for command_line, limit_seconds in {
        "benchmark": 60,
        "benchmark --controls": 300,
        "diagnose": 30,
    }.items():
        print_metric(
            f"aml {command_line} (s)",
            time_command(*command_line.split()),
            limit_seconds,
            at_most=True,
        )
