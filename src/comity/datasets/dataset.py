"""Labelled texts, ready to learn from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.datasets.labels import classes_of, harmless_class
from comity.datasets.splits import duplicate_groups, positions, strata_of
from comity.errors import DataError, SettingsError
from comity.files.columns import listed, plain
from comity.text.packing import TextColumn


@dataclass(frozen=True, eq=False)
class Dataset:
    """`targets` has a row per text and a column per label: 1, 0, a share between them, or NaN for unknown.

    `exclusive` labels are classes, with `values` as the user wrote them. `extras` holds anything else that
    has a value per row: `row` (in the file), `is_test`, `is_dev`, `agreement`, `summed`, `weight` and `group`.
    """

    texts: list[str]
    targets: NDArray
    labels: tuple[str, ...]
    exclusive: bool
    values: tuple[Any, ...] = ()
    harmless: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    extras: dict[str, NDArray] = field(default_factory=dict)
    source: str = "the data"
    label_name: str = "label"
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        texts: Any,
        labels: Any,
        *,
        names: Mapping[Any, str] | None = None,
        harmless: Any = None,
        label_name: str = "label",
        **details: Any,
    ) -> "Dataset":
        """From texts and a class for each, or a table or matrix with a column per label.

        `names` maps class values to display names. Rows without a text or a label are left out, and noted.
        """
        strings = TextColumn(texts).to_list()
        columns = (
            list(labels)
            if isinstance(labels, Mapping)
            else getattr(labels, "column_names", getattr(labels, "columns", None))
        )
        cells = np.array([labels[name] for name in columns], object).T if columns is not None else _as_objects(labels)
        if len(cells) != len(strings):
            raise DataError(f"There are {len(strings):,} texts but {len(cells):,} labels.")
        if cells.ndim == 2 and columns is None and cells.shape[1] == 1:
            cells = cells[:, 0]
        if cells.ndim == 2:
            dataset = _independent(strings, cells, columns, details)
        else:
            dataset = _exclusive(strings, cells, names or {}, harmless, label_name, details)
        return dataset._usable()

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<comity.Dataset: {len(self):,} texts, labels {list(self.labels)}>"

    def take(self, rows: NDArray) -> "Dataset":
        extras = {name: values[rows] for name, values in self.extras.items()}
        return replace(
            self, texts=[self.texts[row] for row in rows.tolist()], targets=self.targets[rows], extras=extras
        )

    def noting(self, note: str) -> "Dataset":
        return replace(self, notes=(*self.notes, note))

    @cached_property
    def duplicates(self) -> NDArray:
        return duplicate_groups(self.texts)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256("\0".join([*self.labels, *self.texts]).encode(errors="surrogatepass"))
        digest.update(self.targets.tobytes() + self.extras.get("weight", np.empty(0)).tobytes())
        return digest.hexdigest()

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.labels, (self.targets >= 0.5).sum(axis=0).tolist(), strict=True))

    def positions(self, seed: int) -> NDArray:
        return positions(self.duplicates, strata_of(self.targets), seed)

    def split(self, seed: int, test_share: float = 0.2) -> tuple["Dataset", "Dataset"]:
        """Training and test rows: the file's own, or else a stratified split."""
        if not 0 < test_share < 1:
            raise SettingsError(f"The test share must be between 0 and 1; got {test_share}.")
        is_test = self.extras["is_test"] if "is_test" in self.extras else self.positions(seed) < test_share
        return self.take(np.flatnonzero(~is_test)), self.take(np.flatnonzero(is_test))

    def sample(self, size: int, seed: int = 0) -> "Dataset":
        if size >= len(self):
            return self
        rows = np.sort(np.argsort(self.positions(seed + 1), kind="stable")[: max(size, 0)])
        return self.take(rows).noting(f"Using a stratified sample of {len(rows):,} of {len(self):,} rows.")

    def rarest(self) -> tuple[str, int]:
        """The class, or side of a label, with the fewest different texts; and that number."""
        sides = {
            f"class {label!r}" if self.exclusive else f"{label} = 1": self.targets[:, column] >= 0.5
            for column, label in enumerate(self.labels)
        }
        if not self.exclusive:
            sides |= {f"{label} = 0": self.targets[:, column] < 0.5 for column, label in enumerate(self.labels)}
        sizes = {side: int(np.count_nonzero(np.bincount(self.duplicates[rows]))) for side, rows in sides.items()}
        return min(sizes.items(), key=lambda entry: entry[1])

    def require_examples(self, least: int) -> None:
        if self.exclusive and len(self.labels) < 2:
            raise DataError(
                f"{self.source}: {self.label_name} has only one class, {listed(self.labels)}; it needs two."
            )
        side, size = self.rarest()
        if size < least:
            raise DataError(
                f"{self.source}: {side} has {size} different text{'s' * int(size != 1)} to learn from, "
                f"and needs {least} "
                "to fill the folds. Add examples, merge it with another class, or check its spelling."
            )

    def summary(self) -> list[str]:
        """What to know before fitting."""
        counts = ", ".join(f"{count:,} of {label!r} ({count / len(self):.1%})" for label, count in self.counts.items())
        lines = [*self.notes, f"{len(self):,} rows: {counts}."]
        sizes = np.bincount(self.duplicates)
        if repeats := len(self) - len(sizes):
            disputed = np.zeros(len(sizes), np.bool_)
            for column in self.targets.T:
                disputed |= (np.bincount(self.duplicates, column >= 0.5) > 0) & (
                    np.bincount(self.duplicates, column < 0.5) > 0
                )
            lines.append(
                f"{repeats:,} rows repeat another's text; {disputed.sum():,} repeated texts have conflicting labels."
            )
        if "is_test" in self.extras:
            is_test = self.extras["is_test"]
            if leaked := np.isin(self.duplicates[is_test], self.duplicates[~is_test]).sum():
                lines.append(
                    f"{leaked:,} of the file's test rows are among its training rows too, which flatters the figures."
                )
        return lines

    def _usable(self) -> "Dataset":
        has_text = np.array([bool(text) and not text.isspace() for text in self.texts], np.bool_)
        weights = self.extras.get("weight", np.ones(len(self)))
        if len(self) and not (
            weights.shape == (len(self),) and np.isfinite(weights).all() and weights.min() >= 0 < weights.max()
        ):
            raise DataError(f"{self.source}: each row needs a weight of 0 or more, and some must be above 0.")
        has_label = ~np.isnan(self.targets).all(axis=1)
        dataset = replace(self, extras={"row": np.arange(len(self)) + 1} | self.extras)
        for lacking, what in ((~has_text, "an empty text"), (has_text & ~has_label, "no label")):
            if lacking.any():
                dataset = dataset.noting(
                    f"Left out {lacking.sum():,} row{'s' * (int(lacking.sum()) != 1)} with {what}."
                )
        if not (has_text & has_label).any():
            raise DataError(f"{self.source} has no row with both a text and a label.")
        return dataset.take(np.flatnonzero(has_text & has_label))


def _as_objects(labels: Any) -> NDArray:
    return np.array(
        labels.to_pylist()
        if hasattr(labels, "to_pylist")
        else labels.tolist()
        if hasattr(labels, "tolist")
        else list(labels),
        object,
    )


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _independent(texts: list[Any], cells: NDArray, columns: Sequence[Any] | None, details: dict[str, Any]) -> Dataset:
    try:
        targets = np.array([np.nan if _is_missing(cell) else cell for cell in cells.flat], np.float32).reshape(
            cells.shape
        )
    except ValueError:
        targets = np.full(cells.shape, np.inf, np.float32)
    if ((targets < 0) | (targets > 1)).any():
        raise DataError("With a column per label, each cell must be 0, 1, a share between them, or missing.")
    return Dataset(
        texts, targets, tuple(map(str, range(cells.shape[1]) if columns is None else columns)), False, **details
    )


def _exclusive(
    texts: list[Any], cells: NDArray, names: Mapping[Any, str], harmless: Any, label_name: str, details: dict[str, Any]
) -> Dataset:
    given = [
        None if _is_missing(cell) else cell.item() if isinstance(cell, np.generic) else cell for cell in cells.tolist()
    ]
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
    targets = patterns[[columns.get(cell, -1) for cell in given]]
    if harmless is None:
        harmless = harmless_class(labels)
        if harmless is None and len(labels) == len(classes) and (by_value := harmless_class(list(map(str, classes)))):
            harmless = aliases.get(by_value, by_value)
    else:
        matches = [label for label in labels if plain(label) == plain(aliases.get(str(harmless), str(harmless)))]
        if not matches:
            raise SettingsError(f"The harmless class {harmless!r} is not one of {listed(labels)}.")
        harmless = matches[0]
    outcomes = labels if aliases else tuple(values.values())
    return Dataset(texts, targets, labels, True, outcomes, harmless, aliases, label_name=label_name, **details)
