"""Multinomial naive Bayes."""

import numpy as np

from comity.model.scorers.linear import LinearScorer, linear_margins
from comity.training.task import Fit, Learner, Task

# Without smoothing, a word seen in one class only is overwhelming evidence, but not infinite.
_LEAST_SMOOTHING = 1e-10


def fit(task: Task) -> Fit:
    features = task.features()
    # Where outputs are not rival classes, each has two classes of its own: columns for no, then for yes.
    shares = task.targets * task.weights
    shares = shares if task.softmax else np.hstack([task.weights - shares, shares])
    counts = (features.train.to_scipy().T @ shares).astype(np.float64)
    smoothed = counts + max(task.params["alpha"], _LEAST_SMOOTHING)
    logs = np.log(np.vstack([smoothed / smoothed.sum(axis=0), shares.sum(axis=0).clip(_LEAST_SMOOTHING)]))
    odds = logs - logs.mean(axis=1, keepdims=True) if task.softmax else np.subtract(*np.hsplit(logs, 2)[::-1])
    weights, bias = np.ascontiguousarray(odds[:-1], np.float32), odds[-1].astype(np.float32)

    build_vectoriser = features.vectoriser

    def export() -> LinearScorer:
        vectoriser = build_vectoriser()
        tables = (np.ascontiguousarray(table[: len(vectoriser.phrases)], np.float32) for table in (counts, logs))
        return LinearScorer(vectoriser, weights, bias, *tables)

    return Fit(linear_margins(features.held_out, weights, bias), export)


LEARNER = Learner(
    fit,
    params={"alpha": 1.0},
    grid={
        "ngrams": [(1, 1), (1, 2), (1, 3)],
        "char_ngrams": [None, (3, 4)],
        "min_df": [2, 5, 10],
        "class_weight": ["none", "sqrt", "balanced"],
        "alpha": [0.03, 0.1, 0.3, 1.0, 3.0],
    },
    defaults={"class_weight": "balanced", "min_df": 5},
)
