"""What scores say beyond one threshold: areas under curves, calibration, and the curves themselves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from comity.experiment.tables import Estimate
from comity.training.metrics import interval

_CALIBRATION_BINS, _CURVE_POINTS, _RANK_BINS = 10, 200, 500


@dataclass(frozen=True)
class Curves:
    """One label's curves. Entry i of `hits` and `false_alarms` is at the threshold i / 100."""

    precision: list[float]
    recall: list[float]
    mean_score: list[float]
    share_true: list[float]
    bin_sizes: list[int]
    hits: list[int]
    false_alarms: list[int]

    @classmethod
    def of(cls, truth: NDArray, scores: NDArray) -> "Curves":
        precision, recall, _ = (
            precision_recall_curve(truth, scores, drop_intermediate=True) if truth.any() else np.zeros((3, 1))
        )
        shown = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).astype(int))
        bins = np.minimum(scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        used, sizes = np.unique(bins, return_counts=True)
        steps = (np.arange(101) / 100).astype(np.float32)
        hits, alarms = (
            (side.sum() - np.searchsorted(np.sort(scores[side]), steps)).tolist() for side in (truth, ~truth)
        )
        means, shares = ((np.bincount(bins, values)[used] / sizes).tolist() for values in (scores, truth))
        return cls(precision[shown].tolist(), recall[shown].tolist(), means, shares, sizes.tolist(), hits, alarms)

    @property
    def calibration_error(self) -> float:
        """The gap between score and truth, averaged over ten equal bins by their size."""
        gaps = np.abs(np.subtract(self.mean_score, self.share_true))
        return float(gaps @ self.bin_sizes / max(sum(self.bin_sizes), 1))


def roc_auc(truth: NDArray, scores: NDArray) -> float | None:
    return float(roc_auc_score(truth, scores)) if 0 < truth.sum() < len(truth) else None


def areas(truth: NDArray, scores: NDArray, seed: int) -> tuple[Estimate | None, Estimate | None]:
    """ROC AUC and average precision. The bootstrap draws counts of ranked bins, so its cost is fixed."""
    exact = roc_auc(truth, scores)
    if exact is None:
        return None, None
    ranked = np.sort(scores)
    edges = np.unique(
        np.concatenate([part[:: len(part) // _RANK_BINS + 1] for part in (ranked, np.sort(scores[truth]))])
    )
    cells = np.bincount(
        2 * (len(edges) - np.searchsorted(edges, scores, side="right")) + truth, minlength=2 * len(edges)
    )
    draws = np.random.default_rng(seed).multinomial(len(truth), cells / len(truth), 500)
    alarms, hits = draws[:, 0::2], draws[:, 1::2]
    found, positives = hits.cumsum(axis=1), hits.sum(axis=1)
    is_valid = (positives > 0) & (positives < len(truth))
    roc = (alarms * (found - hits / 2)).sum(axis=1) / np.maximum(positives * (len(truth) - positives), 1)
    precise = (hits * found / np.maximum(found + alarms.cumsum(axis=1), 1)).sum(axis=1) / np.maximum(positives, 1)
    average_precision = float(average_precision_score(truth, scores))
    return Estimate(exact, *interval(roc[is_valid])), Estimate(average_precision, *interval(precise[is_valid]))
