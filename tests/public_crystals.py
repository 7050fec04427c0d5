"""Public data sets for phase identification, and their ground truth."""

from functools import cache

import numpy as np
import pandas as pd
from known_crystals import SHARED

import aml
from aml.phases.result import PRESENT, UNIDENTIFIED

CRYSTALS = SHARED / "crystals"
AL_LI_FE = (22, 126, 72, 135, 137, 154)  # the true phases, in the order of the solution's columns
MINERALS = ["Al2O3-Corundum", "ZnO-Zincite", "CaF2-Fluorite", "Mg(OH)2-Brucite"]


@cache
def load_candidates(directory_name):
    return aml.read_candidates(CRYSTALS / directory_name)


def parse_phase_number(name):
    return None if name == UNIDENTIFIED else int(name.rsplit("_", 1)[1])


def load_true_fractions():
    return np.load(SHARED / "data/al-li-fe/normalized_weights_sol.npy")


def compute_phase_set_accuracy(identification):
    """Return the fraction of Al-Li-Fe's sites whose identified phase set equals the true set."""
    true_sets = [set(np.compress(row > PRESENT, AL_LI_FE)) for row in load_true_fractions()]
    return np.mean(
        [
            {*map(parse_phase_number, f)} == t
            for f, t in zip(identification.fields, true_sets, strict=True)
        ]
    )


def load_round_robin(rows=slice(None)):
    """Load the round-robin scans and their true weight percentages of `MINERALS`."""
    weighed = pd.read_csv(CRYSTALS / "round-robin/weighed.csv", index_col=0).iloc[rows]
    columns = (np.loadtxt(CRYSTALS / f"round-robin/{name}.prn").T for name in weighed.index)
    return [aml.Pattern(*pair, "2theta", 1.5406) for pair in columns], weighed.fillna(0).to_numpy()


def get_weight_percents(identification, names):
    zeros = np.zeros(len(identification.names))
    return (
        100 * np.nan_to_num([identification.weight_fractions.get(name, zeros) for name in names]).T
    )
