"""Which of a parent's languages each row is in."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from comity.datasets.dataset import Dataset
from comity.model.model import Model
from comity.model.rules import Rules

_NEARLY_ALL = 0.7
"""Not more, because a share of the short texts in any language passes for one that the parent reads."""


def plain(model: Model) -> Model:
    """Without the rules that hide what its networks would say."""
    return replace(model, pipeline=replace(model.pipeline, rules=Rules(languages=model.pipeline.rules.languages)))


@dataclass(frozen=True)
class Routes:
    """`numbers` has each row's place among the parent's languages, and is negative where it does not read the row."""

    numbers: NDArray

    @classmethod
    def of(cls, parent: Model, data: Dataset) -> "Routes":
        return cls(plain(parent).check_many(data.texts).language_numbers)

    @property
    def is_foreign(self) -> bool:
        """Whether the data is in a language that the parent does not read, so that its child reads that alone."""
        return bool((self.numbers < 0).mean() >= _NEARLY_ALL)

    @property
    def used(self) -> list[int]:
        return np.unique(self.numbers[self.numbers >= 0]).tolist()

    @property
    def main(self) -> int:
        """The language of most rows. A foreign one starts from the first."""
        return 0 if self.is_foreign else int(np.bincount(self.numbers[self.numbers >= 0]).argmax())


def readable(parent: Model, data: Dataset) -> tuple[Dataset, list[str]]:
    """The rows that a child will learn from, and what to tell the user about their languages."""
    routes, notes = Routes.of(parent, data), []
    if routes.is_foreign:
        return data, ["The parent does not read most of these rows, so the new model reads their language alone."]
    kept = np.flatnonzero(routes.numbers >= 0)
    if unread := len(data) - len(kept):
        notes.append(
            f"Left out {unread:,} of {len(data):,} rows, in a language that the parent does not read. "
            "Train a separate model on those."
        )
    if len(parent.languages) > 1:
        counts = np.bincount(routes.numbers[kept], minlength=len(parent.languages))
        taught = [f"{parent.languages[at]} {counts[at]:,}" for at in np.argsort(-counts, kind="stable") if counts[at]]
        rest = " The others go by the parent's scores." * (not counts.all())
        notes.append(f"Rows by language: {', '.join(taught)}.{rest}")
    return data.take(kept) if unread else data, notes
