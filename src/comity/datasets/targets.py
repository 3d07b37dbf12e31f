"""From labels in whatever container and spelling a user has them, to a matrix of targets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.labels import classes_of, harmless_class
from comity.errors import DataError, SettingsError
from comity.files.columns import listed, plain
from comity.model.decision import LabelValue


class Classes(NamedTuple):
    """The fields of a `ClassDataset` that its classes settle."""

    targets: NDArray
    labels: tuple[str, ...]
    values: tuple[LabelValue, ...]
    harmless: str | None
    aliases: dict[str, str]

    def by_label(self, shares: NDArray, classes: list[Any]) -> NDArray:
        """Shares with a column per class value, as a column per label: classes that are named alike add up."""
        labels = np.array([self.aliases.get(str(value), str(value)) for value in classes], str)
        return (shares @ (labels[:, None] == np.array(self.labels, str))).astype(np.float32)


def cells_of(labels: Any) -> tuple[NDArray, tuple[str, ...] | None]:
    """A cell for each text; or a matrix, with the names of its columns."""
    columns = getattr(labels, "column_names", getattr(labels, "columns", None))
    if (columns := list(labels) if isinstance(labels, Mapping) else columns) is not None:
        return np.array([labels[name] for name in columns], object).T, tuple(map(str, columns))
    cells = as_objects(labels)
    if cells.ndim != 2:
        return cells, None
    return (cells[:, 0], None) if cells.shape[1] == 1 else (cells, tuple(map(str, range(cells.shape[1]))))


def as_objects(column: Any) -> NDArray:
    if hasattr(column, "to_pylist"):
        return np.array(column.to_pylist(), object)
    return np.array(column.tolist() if hasattr(column, "tolist") else list(column), object)


def as_values(cells: NDArray) -> list[Any]:
    """As Python's own types, with None for a missing one."""
    return [
        None if _is_missing(cell) else cell.item() if isinstance(cell, np.generic) else cell for cell in cells.tolist()
    ]


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def label_targets(cells: NDArray) -> NDArray:
    refusal = DataError("With a column per label, each cell must be 0, 1, a share between them, or missing.")
    try:
        targets = np.array([np.nan if _is_missing(cell) else cell for cell in cells.flat], np.float32)
    except ValueError:
        raise refusal from None
    if ((targets < 0) | (targets > 1)).any():
        raise refusal
    return targets.reshape(cells.shape)


def class_targets(given: list[Any], names: Mapping[Any, str], harmless: Any, label_name: str) -> Classes:
    if len({isinstance(cell, str) for cell in set(given) - {None}}) > 1:
        raise DataError("The labels mix numbers and strings. Make them all one or the other.")
    classes = classes_of(given, label_name)
    wanted = {plain(str(value)): name for value, name in names.items()}
    if strays := [value for value in names if plain(str(value)) not in [plain(str(known)) for known in classes]]:
        raise SettingsError(f"Cannot name {listed(strays)}: the classes of {label_name} are {listed(classes)}.")
    aliases = {str(value): wanted[plain(str(value))] for value in classes if plain(str(value)) in wanted}
    # Classes that are given the same name become one.
    values = {aliases.get(str(value), str(value)): aliases.get(str(value), value) for value in classes}
    labels = tuple(values)
    columns = {value: labels.index(aliases.get(str(value), str(value))) for value in classes}
    patterns = np.vstack([np.eye(len(labels)), np.full(len(labels), np.nan)]).astype(np.float32)
    return Classes(
        targets=patterns[[columns.get(cell, -1) for cell in given]],
        labels=labels,
        values=labels if aliases else tuple(values.values()),
        harmless=_harmless_label(harmless, labels, classes, aliases),
        aliases=aliases,
    )


def _harmless_label(given: Any, labels: tuple[str, ...], classes: list[Any], aliases: dict[str, str]) -> str | None:
    """The one that the user gave, or else the one whose name or value says so."""
    if given is not None:
        matches = [label for label in labels if plain(label) == plain(aliases.get(str(given), str(given)))]
        if not matches:
            raise SettingsError(f"The harmless class {given!r} is not one of {listed(labels)}.")
        return matches[0]
    by_name = harmless_class(labels)
    if by_name is None and len(labels) == len(classes) and (by_value := harmless_class(list(map(str, classes)))):
        return aliases.get(by_value, by_value)
    return by_name
