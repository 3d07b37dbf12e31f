"""From one row per rater to one label per text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.datasets.labels import classes_of, numbers
from comity.errors import SettingsError

AGGREGATES = ("sum", "mean", "majority", "share")


class Consensus(NamedTuple):
    """For each item: its label (None if nobody rated it), the share of raters who gave it, and their sum."""

    labels: list[Any]
    agreement: NDArray
    summed: NDArray | None
    shares: NDArray | None
    """For the method "share": a column for each distinct label, in order."""


def aggregate(ratings: Sequence[Any], items: NDArray, count: int, method: str | None, name: str) -> Consensus:
    """Rating i is of item `items[i]`, or of none if that is -1.

    "sum" and "mean" give 1 (toxic) or 0. On a scale with negative ratings, a total below zero is toxic; on
    any other, a mean in the upper half. A tied "majority" goes to the class that sorts first. "share" is
    the majority, with each class's share of the raters.
    """
    if method not in (None, *AGGREGATES):
        raise SettingsError(f"aggregate must be one of {', '.join(AGGREGATES)}; got {method!r}.")
    known = [row for row, rating in enumerate(ratings) if rating is not None and items[row] >= 0]
    given, items = [ratings[row] for row in known], items[known]
    raters = np.bincount(items, minlength=count)
    scores = (
        None
        if any(isinstance(rating, str) for rating in given) and method not in ("sum", "mean")
        else numbers(ratings, name)[known]
    )
    summed = None if scores is None else np.bincount(items, scores, count)
    is_signed = scores is not None and scores.min(initial=0) < 0
    shares = None
    if (method or ("sum" if is_signed else "majority")) in ("majority", "share"):
        classes = classes_of(given, name) or [None]
        codes = np.array([classes.index(rating) for rating in given], np.int64)
        votes = np.bincount(items * len(classes) + codes, minlength=count * len(classes)).reshape(count, -1)
        winners = votes.argmax(axis=1)
        if method == "share":
            # A rating that wins nowhere is no class of the dataset's.
            votes = votes[:, np.unique(winners[raters > 0])]
            shares = votes / np.where(raters, votes.sum(axis=1), np.nan)[:, None]
    else:
        assert scores is not None and summed is not None
        if method == "sum" and not is_signed:
            raise SettingsError(
                f"A negative sum means toxic, but no rating in {name} is negative. Aggregate by mean or majority."
            )
        middle = (scores.min() + scores.max()) / 2
        classes = [0, 1]
        sides = (scores < 0, summed < 0) if is_signed else (scores >= middle, summed >= middle * raters)
        codes, winners = (side.astype(np.int64) for side in sides)
    agreement = np.bincount(items, codes == winners[items], count) / np.where(raters, raters, np.nan)
    labels = [classes[int(winner)] if rated else None for winner, rated in zip(winners, raters, strict=True)]
    return Consensus(labels, agreement, summed, shares)
