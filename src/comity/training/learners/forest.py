"""scikit-learn's random forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from comity.model.scorers.trees import LEAF, Trees
from comity.training.learners.ensembles import fit_trees
from comity.training.task import Learner, Task


def grow(task: Task, matrix: Any) -> tuple[Trees, NDArray]:
    outputs, trees, importances = task.targets.shape[1], [], np.zeros(matrix.shape[1])
    params = {name: value for name, value in task.params.items() if name != "max_columns"}
    params |= {"random_state": task.seed, "n_jobs": task.threads}
    for columns, (rows, classes, weights) in task.problems():
        # Given a row once for each class, a tree would draw one and learn it by heart. So shares are regressed.
        if is_soft := len(np.unique(rows)) < len(rows):
            rows = np.unique(rows)
            forest, weights = RandomForestRegressor(**params, max_features="sqrt"), task.weights[rows, columns[0]]
            forest.fit(matrix[rows], task.targets[rows][:, columns].squeeze(), sample_weight=weights)
        else:
            forest = RandomForestClassifier(**params).fit(matrix[rows], classes, sample_weight=weights)
        importances += forest.feature_importances_
        for estimator in forest.estimators_:
            tree = estimator.tree_
            shares = tree.value[:, :, 0] if is_soft else np.zeros((tree.node_count, max(len(columns), 2)))
            if not is_soft:
                shares[:, forest.classes_] = tree.value[:, 0]
            values = np.zeros((tree.node_count, outputs))
            values[:, columns] = shares[:, -len(columns) :] / len(forest.estimators_)
            # scikit-learn compares with a float64 threshold; rounding it down keeps every outcome.
            thresholds = tree.threshold.astype(np.float32)
            thresholds = np.where(
                thresholds > tree.threshold, np.nextafter(thresholds, np.float32(-np.inf)), thresholds
            )
            children = np.stack([tree.children_left, tree.children_left, tree.children_right], axis=1)
            splits = np.where(tree.children_left < 0, LEAF, tree.feature)
            trees.append((splits, thresholds, children, values))
    return Trees.join(trees, np.zeros(outputs)), importances


LEARNER = Learner(
    lambda task: fit_trees(task, grow),
    params={
        "n_estimators": 40,
        "max_depth": None,
        "min_samples_leaf": 1,
        "min_samples_split": 20,
        "max_samples": 0.5,
        "max_columns": 600,
    },
    grid={
        "max_columns": [300, 600, 2000],
        "max_depth": [None, 60],
        "max_samples": [0.5, 1.0],
        "n_estimators": [40, 120],
    },
    defaults={"char_ngrams": None},
    gives="probabilities",
)
