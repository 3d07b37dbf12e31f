"""What the tree learners share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.errors import SettingsError
from comity.features.matrix import Matrix
from comity.model.scorers.trees import LEAF, Trees, TreeScorer, Walker
from comity.training.task import Fit, Task


def fit_trees(task: Task, grow: Callable[[Task, Any], tuple[Trees, NDArray]]) -> Fit:
    """`grow` takes a SciPy matrix, and returns trees and each column's importance."""
    features = task.features()
    # A tree's cost grows with every column, and nearly all columns say nothing.
    kept = telling_columns(task, features.train, task.params["max_columns"])
    try:
        trees, gains = grow(task, features.train.select(np.arange(len(task.train)), kept).to_scipy().sorted_indices())
    except ValueError as error:  # both libraries check their own parameters
        raise SettingsError(str(error).splitlines()[0]) from error
    trees = trees._replace(columns=np.where(trees.columns == LEAF, LEAF, kept[trees.columns]).astype(np.int32))
    importances = np.zeros(features.train.width, np.float32)
    importances[kept] = gains / max(gains.sum(), 1e-12)
    margins = Walker(trees, features.train.width).margins(features.held_out)
    vectoriser = features.vectoriser
    return Fit(margins, lambda: TreeScorer(vectoriser(), trees, importances))


def telling_columns(task: Task, matrix: Matrix, most: int) -> NDArray:
    """The columns whose presence says most about the training labels (by the G-test), in order."""
    if not most or matrix.width <= most:
        return np.arange(matrix.width)
    present = matrix._replace(values=np.ones_like(matrix.values[: matrix.bounds[-1]])).to_scipy().T
    totals, positives = present @ task.weights + 1e-9, present @ (task.targets * task.weights)
    rates = ((task.targets * task.weights).sum(axis=0) / task.weights.sum(axis=0)).clip(1e-9, 1 - 1e-6)
    evidence = sum(
        count * np.log((count / totals / rate).clip(1e-9))
        for count, rate in ((positives, rates), (totals - positives, 1 - rates))
    )
    return np.sort(np.argsort(-np.sum(evidence, axis=1), kind="stable")[:most])
