"""Labelled texts, ready to learn from."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from comity.datasets.labels import are_shares, classes_of
from comity.datasets.splits import duplicate_groups, group_numbers, latest, least_in_group, positions, strata_of
from comity.datasets.targets import as_objects, as_values, cells_of, class_targets, label_targets
from comity.errors import DataError, SettingsError
from comity.files.columns import listed
from comity.model.decision import ClassDecision, Decision, LabelDecision, LabelValue
from comity.text.packing import TextColumn
from comity.wording import counted, percent


@dataclass(frozen=True, eq=False, kw_only=True)
class PerRow:
    """What else is known of each row. Each array that is present has one value per row."""

    number: NDArray
    """The row's place in its file, from 1."""
    weight: NDArray | None = None
    by: NDArray | None = None
    """The name under which the row's results are broken down."""
    group: NDArray | None = None
    """A number that an author's or a thread's rows share, or -1."""
    time: NDArray | None = None
    shares: NDArray | None = None
    """Of the raters, for each label. Learners take these in place of the targets, which are the raters' verdict."""
    is_test: NDArray | None = None
    is_dev: NDArray | None = None
    is_random: NDArray | None = None
    """Whether the row is part of a fair sample, among rows that were chosen for their scores."""
    agreement: NDArray | None = None
    """The share of raters who gave the label."""
    summed: NDArray | None = None
    """The sum of the raters' scores."""

    @classmethod
    def numbered(cls, count: int) -> Self:
        return cls(number=np.arange(count) + 1)

    def take(self, rows: NDArray) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset(ABC):
    """`targets` has a row per text and a column per label: 1, 0, a share between them, or NaN for unknown.

    Get one from `Dataset.of` or `read_dataset`.
    """

    texts: list[str]
    targets: NDArray
    labels: tuple[str, ...]
    per_row: PerRow
    harmless: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    """Class values in the file, to the labels that were given as their display names."""
    source: str = "the data"
    label_name: str = "label"
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Those that it was read from, which no output may replace."""
    unlabelled: tuple[str, ...] = ()
    """More texts of the same community, which adapting rehearses."""

    @classmethod
    def of(
        cls,
        texts: Any,
        labels: Any,
        *,
        names: Mapping[Any, str] | None = None,
        harmless: Any = None,
        weights: Any = None,
        groups: Any = None,
        label_name: str = "label",
        source: str = "the data",
        notes: Sequence[str] = (),
        per_row: PerRow | None = None,
    ) -> "Dataset":
        """From texts and a class for each, or a table or matrix with a column per label.

        Shares from 0 to 1 can stand for the classes 0 and 1. `names` maps class values to display names. Rows with
        the same value in `groups` stay on one side of every split. Rows without a text or a label are left out.
        """
        strings: list[Any] = TextColumn(texts).to_list()
        cells, columns = cells_of(labels)
        if len(cells) != len(strings):
            raise DataError(f"There are {len(strings):,} texts but {len(cells):,} labels.")
        per_row = per_row or PerRow.numbered(len(strings))
        dataset: Dataset
        if columns is not None:
            dataset = LabelDataset(texts=strings, targets=label_targets(cells), labels=columns, per_row=per_row)
        else:
            given = as_values(cells)
            if are_shares(given):
                shares = np.array(given, np.float64)
                given = [None if share is None else int(share >= 0.5) for share in given]
                soft = np.column_stack([1 - shares, shares]) if {0, 1} <= set(given) else None
                per_row = replace(per_row, agreement=np.maximum(shares, 1 - shares), shares=soft)
                notes = [*notes, f"Column {label_name!r} holds shares. In the figures, 0.5 or more counts as 1."]
            classes = class_targets(given, names or {}, harmless, label_name)
            dataset = ClassDataset(texts=strings, per_row=per_row, label_name=label_name, **classes._asdict())
            if per_row.shares is not None:
                per_row = replace(per_row, shares=classes.by_label(per_row.shares, classes_of(given, label_name)))
        if weights is not None:
            per_row = replace(per_row, weight=np.asarray(weights, np.float64))
        if groups is not None:
            if (given_groups := as_objects(groups)).shape != (len(strings),):
                raise DataError(f"There are {len(strings):,} texts, and `groups` needs one value for each.")
            per_row = replace(per_row, group=group_numbers(as_values(given_groups)))
        return replace(dataset, source=source, notes=tuple(notes), per_row=per_row)._usable()

    @property
    @abstractmethod
    def decision(self) -> Decision:
        """How a model of these labels decides, before its thresholds are tuned."""

    @property
    def soft_targets(self) -> NDArray:
        """The raters' shares where they are known, or else the targets."""
        return self.targets if self.per_row.shares is None else self.per_row.shares

    @property
    def outputs(self) -> NDArray:
        """What to learn, with a column per output of a scorer."""
        return self.soft_targets

    @abstractmethod
    def as_labels(self) -> "LabelDataset | None":
        """The same rows with independent labels, if they can be read so."""

    @abstractmethod
    def commonest_answer(self) -> NDArray:
        """The best guess that ignores the text, as a boolean for each label."""

    @abstractmethod
    def weigh(self, rows: NDArray, for_yes: NDArray, for_no: NDArray) -> NDArray:
        """Weights for the `outputs` of these rows, given each label's weight where it holds and where it does not."""

    @abstractmethod
    def _sides(self) -> dict[str, NDArray]:
        """The sets of rows that a learner must tell apart, by name."""

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<comity.Dataset: {len(self):,} texts, labels {list(self.labels)}>"

    def take(self, rows: NDArray) -> Self:
        texts = [self.texts[row] for row in rows.tolist()]
        return replace(self, texts=texts, targets=self.targets[rows], per_row=self.per_row.take(rows))

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    @cached_property
    def duplicates(self) -> NDArray:
        return duplicate_groups(self.texts)

    @cached_property
    def units(self) -> NDArray:
        """A number shared by the rows that no split may part: a group's, or else those with the same tokens."""
        if (group := self.per_row.group) is None:
            return self.duplicates
        return np.unique(np.where(group < 0, -1 - self.duplicates, group), return_inverse=True)[1]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256("\0".join([*self.labels, *self.texts]).encode(errors="surrogatepass"))
        digest.update(self.soft_targets.tobytes())
        if self.per_row.weight is not None:
            digest.update(self.per_row.weight.tobytes())
        return digest.hexdigest()

    @property
    def weights(self) -> NDArray:
        return np.ones(len(self)) if self.per_row.weight is None else self.per_row.weight

    @property
    def has_own_split(self) -> bool:
        return self.per_row.is_test is not None

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.labels, (self.targets >= 0.5).sum(axis=0).tolist(), strict=True))

    def positions(self, seed: int) -> NDArray:
        strata = strata_of(self.targets)
        return positions(self.units, strata if self.per_row.group is None else least_in_group(strata, self.units), seed)

    def split(self, seed: int, test_share: float = 0.2) -> tuple["Dataset", "Dataset"]:
        """Training and test rows: the file's own, or the latest, or else a stratified split."""
        if not 0 < test_share < 1:
            raise SettingsError(f"The test share must be between 0 and 1; got {test_share}.")
        is_test, times = self.per_row.is_test, self.per_row.time
        if times is not None:
            is_test = latest(times if self.per_row.group is None else least_in_group(times, self.units), test_share)
            if not is_test.any():
                raise DataError(f"{self.source}: no row or group starts later than another, so time cannot split them.")
        elif is_test is None:
            is_test = self.positions(seed) < test_share
        return self.take(np.flatnonzero(~is_test)), self.take(np.flatnonzero(is_test))

    def sample(self, size: int, seed: int = 0) -> "Dataset":
        if size >= len(self):
            return self
        order = np.argsort(positions(self.duplicates, strata_of(self.targets), seed + 1), kind="stable")
        rows = np.sort(order[: max(size, 0)])
        return self.take(rows).noting(f"Using a stratified sample of {len(rows):,} of {len(self):,} rows.")

    def rarest(self) -> tuple[str, int]:
        """The class, or side of a label, with the fewest different texts or groups; and that number."""
        sides = self._sides()
        sizes = {side: int(np.count_nonzero(np.bincount(self.units[rows]))) for side, rows in sides.items()}
        return min(sizes.items(), key=lambda entry: entry[1])

    def require_examples(self, least: int) -> None:
        side, size = self.rarest()
        if size < least:
            found = counted(size, "different text" if self.per_row.group is None else "group")
            raise DataError(
                f"{self.source}: {side} has {found} to learn from, and needs {least} "
                "to fill the folds. Add examples, merge it with another class, or check its spelling."
            )

    def summary(self) -> list[str]:
        """What to know before fitting."""
        counts = ", ".join(
            f"{count:,} of {label!r} ({percent(count / len(self))})" for label, count in self.counts.items()
        )
        groups = "" if self.per_row.group is None else f" in {counted(self.units.max() + 1, 'group')}"
        lines = [*self.notes, f"{counted(len(self), 'row')}{groups}: {counts}."]
        sizes = np.bincount(self.duplicates)
        if repeats := len(self) - len(sizes):
            disputed = np.zeros(len(sizes), np.bool_)
            for column in self.targets.T:
                disputed |= (np.bincount(self.duplicates, column >= 0.5) > 0) & (
                    np.bincount(self.duplicates, column < 0.5) > 0
                )
            lines.append(
                f"Found {counted(repeats, 'row')} with another's text, "
                f"and {counted(disputed.sum(), 'repeated text')} with conflicting labels."
            )
        is_test = self.per_row.is_test
        if is_test is not None:
            leaks = {"text": self.duplicates} | ({} if self.per_row.group is None else {"group": self.units})
            lines += [
                f"The file's training rows share a {what} with {leaked:,} of its test rows, which flatters the figures."
                for what, numbers in leaks.items()
                if (leaked := np.isin(numbers[is_test], numbers[~is_test]).sum())
            ]
        return lines

    def _usable(self) -> "Dataset":
        has_text = np.array([bool(text) and not text.isspace() for text in self.texts], np.bool_)
        weights = self.weights
        if len(self) and not (
            weights.shape == (len(self),) and np.isfinite(weights).all() and weights.min() >= 0 < weights.max()
        ):
            raise DataError(f"{self.source}: each row needs a weight of 0 or more, and some must be above 0.")
        has_label = ~np.isnan(self.targets).all(axis=1)
        dataset = self
        for lacking, what in ((~has_text, "an empty text"), (has_text & ~has_label, "no label")):
            if lacking.any():
                dataset = dataset.noting(f"Left out {counted(lacking.sum(), 'row')} with {what}.")
        if not (has_text & has_label).any():
            raise DataError(f"{self.source} has no row with both a text and a label.")
        unlabelled = tuple(self.texts[row] for row in np.flatnonzero(has_text & ~has_label))
        return replace(dataset, unlabelled=unlabelled).take(np.flatnonzero(has_text & has_label))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassDataset(Dataset):
    """Each text has one class. There may be only one: enough to evaluate on, but not to learn from."""

    values: tuple[LabelValue, ...]
    """The classes as the user wrote them."""

    @cached_property
    def decision(self) -> ClassDecision:
        return ClassDecision(labels=self.labels, values=self.values, harmless=self.harmless, aliases=self.aliases)

    @property
    def outputs(self) -> NDArray:
        return self.soft_targets[:, 1:] if len(self.labels) == 2 else self.soft_targets

    def as_labels(self) -> "LabelDataset | None":
        if len(self.labels) != 2 or self.harmless is None:
            return None
        harmful = [1 - self.labels.index(self.harmless)]
        per_row = replace(self.per_row, shares=None if self.per_row.shares is None else self.soft_targets[:, harmful])
        return LabelDataset(
            texts=self.texts, targets=self.targets[:, harmful], labels=(self.label_name,), per_row=per_row
        )

    def commonest_answer(self) -> NDArray:
        return np.arange(len(self.labels)) == (self.weights @ (self.targets >= 0.5)).argmax()

    def weigh(self, rows: NDArray, for_yes: NDArray, for_no: NDArray) -> NDArray:
        return (self.targets[rows] >= 0.5) @ for_yes[:, None]

    def require_examples(self, least: int) -> None:
        if len(self.labels) < 2:
            raise DataError(
                f"{self.source}: {self.label_name} has only one class, {listed(self.labels)}; it needs two."
            )
        super().require_examples(least)

    def _sides(self) -> dict[str, NDArray]:
        return {f"class {label!r}": column >= 0.5 for label, column in zip(self.labels, self.targets.T, strict=True)}


class LabelDataset(Dataset):
    """Each text has any number of independent labels."""

    @cached_property
    def decision(self) -> LabelDecision:
        return LabelDecision(labels=self.labels)

    def as_labels(self) -> "LabelDataset":
        return self

    def commonest_answer(self) -> NDArray:
        return np.average(self.targets >= 0.5, 0, self.weights) > 0.5

    def weigh(self, rows: NDArray, for_yes: NDArray, for_no: NDArray) -> NDArray:
        return (self.targets[rows] >= 0.5) * for_yes + (self.targets[rows] < 0.5) * for_no

    def _sides(self) -> dict[str, NDArray]:
        columns = list(zip(self.labels, self.targets.T, strict=True))
        present = {f"{label} = 1": column >= 0.5 for label, column in columns}
        return present | {f"{label} = 0": column < 0.5 for label, column in columns}
