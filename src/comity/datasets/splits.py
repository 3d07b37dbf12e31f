"""Splits that keep duplicates or groups together: stratified and seeded, or by time."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.errors import DataError
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser

TRAINING, DEVELOPMENT, TEST = {"train", "training"}, {"dev", "val", "valid", "validation"}, {"test", "testing"}


def duplicate_groups(texts: Any) -> NDArray:
    """A number for each text, shared by those with the same tokens: a retweet duplicates its original."""
    corpus = Corpus.of(texts, Tokeniser())
    places = (np.arange(len(corpus.ids)) - np.repeat(corpus.rows[:-1], np.diff(corpus.rows))).astype(np.uint64)
    sums = np.cumsum(np.append(np.uint64(0), corpus.words.keys[corpus.ids] * (2 * places + 1)))
    return np.unique(np.diff(sums[corpus.rows]), return_inverse=True)[1]


def group_numbers(names: Sequence[Any]) -> NDArray:
    """A number for each row, shared by those with the same name; -1 for a row without one."""
    numbers = {None: -1, "": -1}
    return np.array([numbers.setdefault(name, len(numbers) - 2) for name in names], np.int64)


def moments(cells: Sequence[Any], name: str, rows: NDArray) -> NDArray:
    """Dates, times or numbers, as numbers in the same order. A time without a zone is in UTC."""

    def moment(row: int, cell: Any) -> float:
        with suppress(ValueError, TypeError):
            if math.isfinite(number := float(cell)):
                return number
        with suppress(ValueError):
            time = datetime.fromisoformat(str(cell).strip().removesuffix(" UTC"))
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        raise DataError(
            f"Column {name!r}, row {row}: found {cell!r}, but each cell must be a number, or a date "
            "such as 2026-03-31 or 2026-03-31T09:30."
        )

    return np.array(list(map(moment, rows.tolist(), cells)))


def least_in_group(values: NDArray, groups: NDArray) -> NDArray:
    """For each row, the least value in its group. Groups are numbered from 0."""
    least = np.full(groups.max() + 1, values.max())
    np.minimum.at(least, groups, values)
    return least[groups]


def latest(times: NDArray, share: float) -> NDArray:
    """Which rows are the latest, as near to that share as rows of the same time allow. None, if all have one time."""
    starts, sizes = np.unique(times, return_counts=True)
    if len(starts) == 1:
        return np.zeros(len(times), np.bool_)
    later = len(times) - np.cumsum(sizes)[:-1]
    return times > starts[np.abs(later - share * len(times)).argmin()]


def strata_of(targets: NDArray) -> NDArray:
    """Each row's rarest label, or one stratum more for rows with none."""
    positive = targets >= 0.5
    ranks = np.argsort(np.argsort(positive.sum(axis=0), kind="stable"))
    return np.where(positive, ranks, len(ranks)).min(axis=1)


def positions(groups: NDArray, strata: NDArray, seed: int) -> NDArray:
    """A random position from 0 to 1 for each row, evenly spread within each stratum and equal within a group.

    Any range of positions is then a stratified sample.
    """
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    result, sizes = np.empty(len(first)), np.bincount(members)
    for stratum in np.unique(strata[first]):
        chosen = order[strata[first][order] == stratum]
        # A text pasted a thousand times must not fill a fold by itself.
        weights = np.minimum(sizes[chosen], 1 + len(chosen) // 50)
        result[chosen] = (np.cumsum(weights) - weights / 2) / weights.sum()
    return result[members]
