"""A learning problem: a library's patterns, or any table of features, with a target."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from aml.core import limits
from aml.core.arrays import Floats, Ints, sample_indices, scale_to_unit_range, to_finite_array
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.core.library import Library, format_axis_title
from aml.core.property_names import find_matching_properties, find_property
from aml.diffraction.library_preparation import prepare_library
from aml.diffraction.preparation import BIN_COUNT
from aml.kernels.pattern_kernel import compute_circuit_inputs
from aml.quantum.feature_maps import FeatureMap, Peters, make_feature_map
from aml.readers.tables.features import FeatureTable, has_class_values
from aml.readers.tables.table import LABEL_HEADING

LABELS_TARGET = "labels"  # the target name of a library's phase labels
_MIN_ROW_COUNT = 10  # two for each fold of the cross-validation
_MIN_QUBIT_COUNT = 2  # one qubit cannot be entangled
_MIN_FEATURE_RANGE = 0.01  # beside a feature that spans [0, 1], a narrower one has no effect


@dataclass(frozen=True, eq=False)
class Problem:
    """`x` holds prepared patterns on `axis`, or table columns whose names are `features`.

    `rows` has the source of each row of `x`: its zero-based index, line number and id. The rows are
    sampled from a total of `available_row_count`. `left_out` maps each unused column to the reason.
    """

    title: str
    x: Floats
    y: NDArray[np.generic]
    has_classes: bool
    features: tuple[str, ...] = ()
    axis: Floats | None = None
    axis_title: str = "Feature"
    target: str = "y"
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    available_row_count: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.y.shape != (len(self.x),):
            raise InputError(f"y has shape {self.y.shape}, but x has {len(self.x)} rows.")
        if len(self.x) < _MIN_ROW_COUNT:
            raise InputError(
                f"A study needs at least {_MIN_ROW_COUNT} rows, and only {len(self.x)} have both"
                f" {self.target} and the features."
            )
        values = np.unique(self.y)
        if len(values) == 1:
            raise InputError(
                f"The target, {self.target}, is constant: it is {values[0]} in every row, so there"
                " is nothing to predict."
            )
        if not np.ptp(self.x, axis=0).any():
            raise InputError(f"Every feature is constant, so none can predict {self.target}.")
        if self.has_classes and len(values) > min(limits.MAX_PHASES, len(self.x) // 2):
            raise InputError(
                f"The target, {self.target}, has {len(values)} different values in {len(self.x)}"
                f" rows, such as {format_list(values[:3].tolist())}. That is too many classes: the"
                f" maximum is {limits.MAX_PHASES}, with at least two rows per class on average."
            )
        if len(self.rows) != len(self.x):
            object.__setattr__(self, "rows", pd.DataFrame({"row": np.arange(len(self.x))}))
        object.__setattr__(self, "available_row_count", max(self.available_row_count, len(self.x)))

    @classmethod
    def from_library(
        cls,
        library: Library,
        target: str | None = None,
        *,
        has_classes: bool | None = None,
        numeric: bool = False,
        seed: int = 0,
    ) -> Self:
        """Create a problem whose target is the labels (unless `numeric`) or a library property."""
        name = _resolve_library_target(library, target, numeric or has_classes is False)
        is_labels = name not in library.properties
        values = np.asarray(library.labels if is_labels else library.properties[name])
        sites_with_target = (
            np.arange(len(values)) if is_labels else np.flatnonzero(np.isfinite(values))
        )
        if not len(sites_with_target):
            raise InputError(f"The target, {name}, has no value at any site of {library.name}.")
        preparation, sites, prepared, flags = prepare_library(
            library, sample_indices(sites_with_target, limits.MAX_STUDY_ROWS, seed)
        )
        notes = [] if target or is_labels else [f"No target was named, so {name} was taken."]
        if missing_count := len(values) - len(sites_with_target):
            notes.append(
                f"Left out {missing_count} of the {len(values)} sites: they have no {name}."
            )
        if flagged_names := [library.sites.names[site] for site in flags]:
            notes.append(f"Left out the sites with no good scan: {format_list(flagged_names)}.")
        ids = {} if library.sites.ids is None else {"id": np.array(library.sites.ids)[sites]}
        return cls(
            f"{library.title}, {'phases' if is_labels else name}",
            prepared,
            values[sites],
            is_labels or bool(has_classes),
            axis=preparation.get_bin_centers(BIN_COUNT),
            axis_title=format_axis_title(library.unit, library.wavelength),
            target="the phase labels" if is_labels else name,
            rows=pd.DataFrame({"row": sites} | ids),
            available_row_count=len(sites_with_target) - len(flags),
            notes=(*notes, *library.simulation_note.values()),
        )

    @classmethod
    def from_arrays(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        *,
        has_classes: bool | None = None,
        title: str = "Table",
        features: tuple[str, ...] = (),
        target: str = "y",
        seed: int = 0,
    ) -> Self:
        """Create a problem from features `x` and a target `y`.

        Each feature is scaled to [0, 1] independently of `y`, unless all already lie in that range
        with enough spread. Strings, or a few distinct integers, are classes unless `has_classes` is
        false.
        """
        rows, values = to_finite_array(x, "table of features", 2), np.asarray(y)
        if values.shape != (len(rows),):
            raise InputError(f"y has shape {values.shape}, but x has {len(rows)} rows.")
        if values.dtype.kind in "iuf":
            is_categorical = has_class_values(to_finite_array(values, "target", 1))
            has_classes = is_categorical if has_classes is None else has_classes
        elif has_classes is False:
            raise InputError(f"has_classes=False requires a numeric y, not dtype {values.dtype}.")
        feature_ranges = np.ptp(rows, axis=0)
        if (
            rows.min() < 0
            or rows.max() > 1
            or ((feature_ranges > 0) & (feature_ranges < _MIN_FEATURE_RANGE)).any()
        ):
            rows = scale_to_unit_range(rows, axis=0)
        sampled_indices = sample_indices(len(rows), limits.MAX_STUDY_ROWS, seed)
        return cls(
            f"{title}, {target}",
            rows[sampled_indices],
            values[sampled_indices],
            has_classes is not False,
            features or tuple(f"x{column + 1}" for column in range(rows.shape[1])),
            target=target,
            rows=pd.DataFrame({"row": sampled_indices}),
            available_row_count=len(rows),
        )

    @classmethod
    def from_table(
        cls,
        path: str | Path,
        target: str | None = None,
        *,
        has_classes: bool | None = None,
        numeric: bool = False,
        seed: int = 0,
    ) -> Self:
        """Read a problem from a table. `target` defaults to a label column, or else the last one.

        `numeric` rejects a categorical target, unless `has_classes=False` declares it to be
        numeric.
        """
        table = FeatureTable.read(path, target)
        dataset = table.extract_features(target, has_classes=has_classes, numeric=numeric)
        problem = cls.from_arrays(
            dataset.x,
            dataset.y,
            has_classes=dataset.has_classes,
            title=Path(path).stem,
            features=dataset.names,
            target=dataset.target,
            seed=seed,
        )
        rows = pd.DataFrame({"row": dataset.rows} | dataset.labels).iloc[problem.rows["row"]]
        return replace(
            problem,
            rows=rows.reset_index(drop=True),
            left_out=dataset.left_out,
            notes=tuple(dataset.notes),
        )

    @property
    def targets(self) -> Floats:
        """The targets as N×1 values, or as N×classes one-hot rows."""
        column = self.y[:, None]
        return (column == np.unique(column) if self.has_classes else column).astype(float)

    def create_feature_map(
        self, name: str, qubits: int | None = None, reps: int | None = None
    ) -> FeatureMap:
        """Create the map with its default size for patterns, or one qubit for each table column.

        A map with several inputs per qubit exceeds its default size only when all its inputs are
        used.
        """
        if qubits is None and self.axis is None:
            default_map, column_count = make_feature_map(name, reps=reps), self.x.shape[1]
            required_qubits = math.ceil(
                column_count * default_map.qubits / len(_list_assignable_inputs(default_map))
            )
            qubits = max(_MIN_QUBIT_COUNT, min(column_count, default_map.qubits), required_qubits)
        return make_feature_map(name, qubits=qubits, reps=reps)

    def get_input_columns(self, feature_map: FeatureMap) -> Ints:
        """Return the table column index for each input of `feature_map`, or −1 if it is unused.

        Columns are repeated equally often, as far as the inputs allow. A map with a fraction of the
        qubits that `create_feature_map` would give it gets the same fraction of the columns.
        """
        qubit_fraction = feature_map.qubits / self.create_feature_map(feature_map.name).qubits
        input_indices, columns = (
            _list_assignable_inputs(feature_map),
            np.full(feature_map.inputs, -1),
        )
        column_count = min(math.ceil(self.x.shape[1] * min(qubit_fraction, 1)), len(input_indices))
        repeated_columns = np.tile(np.arange(column_count), len(input_indices) // column_count)
        columns[input_indices[: len(repeated_columns)]] = repeated_columns
        return columns

    def build_inputs(self, feature_map: FeatureMap) -> Floats:
        """Bin patterns to the map's inputs, or arrange table columns by `get_input_columns`."""
        if self.axis is not None:
            return compute_circuit_inputs(feature_map, self.x)
        columns = self.get_input_columns(feature_map)
        return np.where(columns < 0, 0.0, self.x[:, columns])


def _list_assignable_inputs(feature_map: FeatureMap) -> Ints:
    """Return the inputs that may hold a column: all but the Peters map's last RZ in each layer.

    With one column on all three rotations of a qubit, training attributes its effect to the next
    qubit's column.
    """
    inputs = np.arange(feature_map.inputs)
    if not isinstance(feature_map, Peters):
        return inputs
    return inputs.reshape(-1, 3, feature_map.qubits)[:, :2].ravel()


def list_library_targets(library: Library, *, numeric: bool = False) -> list[str]:
    """Return the names of the targets that `library` offers, with the default first."""
    has_labels = library.labels is not None and not numeric
    return [LABELS_TARGET, *library.properties] if has_labels else [*library.properties]


def _resolve_library_target(library: Library, target: str | None, numeric: bool) -> str:
    names = list_library_targets(library, numeric=numeric)
    refers_to_labels = (
        target and LABEL_HEADING.fullmatch(target) and not find_matching_properties(target, names)
    )
    if refers_to_labels and library.labels is not None:
        if numeric:
            raise InputError(
                f"target={target!r} must be numeric, but the labels of {library.name} are classes."
            )
        return LABELS_TARGET
    if not names:
        alternative = t"" if numeric else t", or {Parameter('labels')}"
        raise InputError(
            t"{library.name} has no {'numeric property' if numeric else 'labels'}. Give a table"
            t" of features and a target instead{alternative}."
        )
    return find_property(target, names) if target else names[0]
