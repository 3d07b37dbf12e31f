"""What scores say beyond one threshold: areas under curves, calibration, and the curves themselves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from comity.experiment.tables import Estimate
from comity.experiment.uncertainty import Bootstrap, estimate
from comity.training.metrics import ratio

_CALIBRATION_BINS, _CURVE_POINTS, _RANK_BINS = 10, 200, 500


@dataclass(frozen=True)
class Curves:
    """One label's curves. Calibration has ten equal bins of the score, less those that are empty."""

    precision: list[float]
    recall: list[float]
    mean_score: list[float]
    share_true: list[float]
    bin_sizes: list[int]
    calibration_error: float
    """The gap between score and truth, averaged over the bins by their weight."""

    @classmethod
    def of(cls, truth: NDArray, scores: NDArray, weights: NDArray) -> "Curves":
        precision, recall, _ = (
            precision_recall_curve(truth, scores, sample_weight=weights, drop_intermediate=True)
            if weights[truth].any()
            else np.zeros((3, 1))
        )
        shown = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).astype(int))
        bins = np.minimum(scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        totals = np.bincount(bins, weights)
        used = np.flatnonzero(totals)
        means, shares = (np.bincount(bins, values * weights)[used] / totals[used] for values in (scores, truth))
        return cls(
            precision=precision[shown].tolist(),
            recall=recall[shown].tolist(),
            mean_score=means.tolist(),
            share_true=shares.tolist(),
            bin_sizes=np.bincount(bins)[used].tolist(),
            calibration_error=float(ratio(np.abs(means - shares) @ totals[used], totals.sum())),
        )


def roc_auc(truth: NDArray, scores: NDArray, weights: NDArray | None = None) -> float | None:
    present = truth if weights is None else truth[weights > 0]
    return float(roc_auc_score(truth, scores, sample_weight=weights)) if 0 < present.sum() < len(present) else None


def ranks_of(scores: NDArray) -> NDArray:
    """From 0 for the highest. Equal scores share one."""
    return np.unique(-scores, return_inverse=True)[1]


def roc_auc_of_ranks(truth: NDArray, ranks: NDArray, weights: NDArray) -> float | None:
    """For many subsets of the same rows, which then need only one sort."""
    hits, alarms = (np.bincount(ranks, weights * side) for side in (truth, ~truth))
    return float(_roc_area(hits, alarms)) if hits.any() and alarms.any() else None


def _roc_area(hits: NDArray, alarms: NDArray) -> NDArray:
    """From the weight of each side at each rank, along the last axis."""
    return (alarms * (hits.cumsum(axis=-1) - hits / 2)).sum(axis=-1) / (hits.sum(axis=-1) * alarms.sum(axis=-1))


def areas(
    truth: NDArray, scores: NDArray, bootstrap: Bootstrap, rows: NDArray
) -> tuple[Estimate | None, Estimate | None]:
    """ROC AUC and average precision of these rows. The bootstrap weighs bins of ranks, so its cost is fixed."""
    weights = bootstrap.weights[rows]
    if (exact := roc_auc(truth, scores, weights)) is None:
        return None, None
    parts = np.sort(scores), np.sort(scores[truth])
    edges = np.unique(np.concatenate([part[:: len(part) // _RANK_BINS + 1] for part in parts]))
    ranks = len(edges) - np.searchsorted(edges, scores, side="right")
    draws = bootstrap.totals(2 * ranks + truth, 2 * len(edges), rows)
    alarms, hits = draws[:, 0::2], draws[:, 1::2]
    # The prior is that scores say nothing: each side gets a row more, which may rank anywhere.
    anywhere = np.quantile(ranks, np.linspace(0, 1, len(draws)), method="nearest").astype(int)
    for side, places in ((alarms, anywhere), (hits, anywhere[::-1])):
        side[np.arange(len(draws)), places] += bootstrap.imagined(1, (len(draws),))
    found, positives = hits.cumsum(axis=1), hits.sum(axis=1)
    precise = ratio(hits * found, found + alarms.cumsum(axis=1)).sum(axis=1) / positives
    return estimate(exact, _roc_area(hits, alarms)), estimate(
        average_precision_score(truth, scores, sample_weight=weights), precise
    )
