"""Validate a new run's inputs, and only then create its store."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from aml.acquisition.search_constraint import resolve_constraint
from aml.campaign.record import Record
from aml.campaign.settings import Settings
from aml.core.axes import check_axis
from aml.core.library import Sites, Unit
from aml.diffraction.preparation import Preparation
from aml.mapping.prior import PriorLike, build_prior_state
from aml.store.plan import Notes, Plan
from aml.store.run_directories import resolve_store_path
from aml.store.run_store import RunStore

if TYPE_CHECKING:
    from aml.structures.candidates import Candidate


def create_record(
    sites: Sites,
    axis: ArrayLike | None,
    settings: Settings,
    beam: tuple[Unit | None, float | None],
    candidates: Sequence[Candidate] | str | Path | None,
    prior: PriorLike | None,
    store: str | Path | None,
    notes: Notes,
    plan: Plan,
) -> Record:
    checked_axis = None if axis is None else check_axis(axis)
    if checked_axis is not None:
        Preparation(np.sort(checked_axis), settings.exclude_ranges)
    settings.get_allowed_sites(len(sites))
    settings.build_stage(sites)
    candidates_json = None
    if candidates is not None:
        from aml.structures.serialisation import serialise_candidates

        candidates_json = serialise_candidates(candidates)
    if settings.within is not None:
        phase_names = [candidate["name"] for candidate in candidates_json or ()]
        settings = replace(
            settings, within=resolve_constraint(settings.within, sites, [], phase_names)
        )
    prior_json = None if prior is None else build_prior_state(prior, sites)
    run_store = RunStore(None if store is None else resolve_store_path(store))
    try:
        with run_store.transaction():
            record = Record.create(
                run_store, sites, checked_axis, settings, notes, plan, *beam, candidates_json
            )
            if prior_json:
                record.facts.prior = prior_json
    except BaseException:
        run_store.close()
        raise
    return record
