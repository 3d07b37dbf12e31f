"""XGBoost's boosted trees."""

import json
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from comity.model.scorers.trees import LEAF, Trees
from comity.training.learners.ensembles import fit_trees
from comity.training.task import Learner, Task


def boost(task: Task, matrix: Any, classes: NDArray, weights: NDArray) -> xgboost.Booster:
    params = {name: value for name, value in task.params.items() if name not in ("max_columns", "n_estimators")}
    params |= {"seed": task.seed, "nthread": task.threads, "base_score": 0.5, "objective": "binary:logistic"}
    if task.softmax:
        params |= {"objective": "multi:softprob", "num_class": task.targets.shape[1], "base_score": 0.0}
    data = xgboost.DMatrix(matrix, classes, weight=weights, nthread=task.threads)
    return xgboost.train(params, data, task.params["n_estimators"])


def grow(task: Task, matrix: Any) -> tuple[Trees, NDArray]:
    outputs, trees, importances = task.targets.shape[1], [], np.zeros(matrix.shape[1])
    for columns, (rows, classes, weights) in task.problems():
        booster = boost(task, matrix[rows], classes, weights)
        for name, gain in booster.get_score(importance_type="total_gain").items():
            importances[int(name[1:])] += gain
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        trees += [
            _converted(tree, columns[group], outputs)
            for tree, group in zip(model["trees"], model["tree_info"], strict=True)
        ]
    return Trees.join(trees, np.zeros(outputs)), importances


def _converted(tree: dict[str, Any], output: int, outputs: int) -> tuple[NDArray, ...]:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions, covers = np.array(tree["split_conditions"], np.float32), tree["sum_hessian"]
    # A leaf's condition is its value. A split's value, for explanations, is the mean of the leaves below.
    means = conditions.tolist()
    for node in np.flatnonzero(left >= 0)[::-1].tolist():
        means[node] = sum(means[child] * covers[child] for child in (left[node], right[node])) / covers[node]
    values = np.zeros((len(left), outputs))
    values[:, output] = means
    children = np.stack([np.where(tree["default_left"], left, right), left, right], axis=1)
    # XGBoost goes left below the threshold, where the scorer goes left at or below it.
    return (
        np.where(left < 0, LEAF, tree["split_indices"]),
        np.nextafter(conditions, np.float32(-np.inf)),
        children,
        values,
    )


LEARNER = Learner(
    lambda task: fit_trees(task, grow),
    params={
        "n_estimators": 60,
        "max_depth": 6,
        "learning_rate": 0.3,
        "subsample": 1.0,
        "colsample_bytree": 1.0,
        "max_bin": 16,
        "max_columns": 600,
    },
    grid={"max_columns": [600, 2000], "max_depth": [3, 6, 10], "subsample": [1.0, 0.7], "n_estimators": [60, 150]},
    defaults={"char_ngrams": None},
)
