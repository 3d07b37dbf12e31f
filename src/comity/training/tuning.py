"""Calibration and thresholds, fitted on margins of rows that the learner did not see."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from comity.model.calibration import Calibration
from comity.model.decision import ClassDecision, Decision
from comity.training.metrics import Measure, threshold_for

AnyDecision = TypeVar("AnyDecision", bound=Decision)
_GRID = np.array([5, 10, *range(20, 1000, 20)]) / 1000
_FEW_ROWS = 100
"""With fewer, a tuned threshold is mostly noise."""


def calibrate(
    margins: NDArray, targets: NDArray, exclusive: bool, prior_scale: float, keep_order: bool = False
) -> Calibration:
    """Platt scaling, with a scale and a shift for each output. `targets` has a column per output.

    A weak pull toward `prior_scale` keeps it sane on a handful of rows. With `keep_order` there is one scale
    and no shift, so the largest margin stays the likeliest class.
    """
    outputs = margins.shape[1]
    if exclusive and outputs > 1:
        scale, shift = _fit_softmax(margins.T, targets.T, prior_scale, keep_order)
    else:
        lines = []
        for margin, target in zip(margins.T, targets.T, strict=True):
            margin, target = margin[~np.isnan(target)], target[~np.isnan(target)]
            scale, shift = _fit_softmax(
                np.array([0 * margin, margin]), np.array([1 - target, target]), prior_scale, keep_order
            )
            lines.append((scale[1], shift[1] - shift[0]))
        scale, shift = np.array(lines).T
    return Calibration(exclusive, tuple(scale.tolist()), tuple(shift.tolist()))


def _fit_softmax(margins: NDArray, targets: NDArray, prior_scale: float, keep_order: bool) -> tuple[NDArray, NDArray]:
    """Minimise the cross-entropy of softmax(scale * margins + shift). Arrays have a row per class."""
    classes = len(margins)
    margins, targets = np.ascontiguousarray(margins, np.float64), np.ascontiguousarray(targets, np.float64)
    prior = np.repeat([prior_scale, 0.0], classes)
    pull = np.repeat([1 / prior_scale**2, 0.5], classes)
    observed = np.append(np.einsum("ij,ij->i", targets, margins), targets.sum(axis=1))
    start = prior / max(1.0, prior_scale * float(np.abs(margins).sum()) / max(margins.size, 1) / 2)
    # The optimiser moves along these directions, sized so that the loss curves about equally along each.
    basis = np.repeat([[1.0], [0.0]], classes, axis=0) if keep_order else np.eye(2 * classes)
    curvature = 0.1 * np.append((margins**2).sum(axis=1), np.full(classes, margins.shape[1])) + pull
    basis /= np.sqrt(curvature @ basis)

    def loss_and_gradient(position: NDArray) -> tuple[float, NDArray]:
        point = basis @ position
        logits = point[:classes, None] * margins + point[classes:, None]
        largest = logits.max(axis=0)
        odds = np.exp(logits - largest)
        totals = odds.sum(axis=0)
        scores = odds / totals
        expected = np.append(np.einsum("ij,ij->i", scores, margins), scores.sum(axis=1))
        loss = (np.log(totals) + largest).sum() - observed @ point + pull @ (point - prior) ** 2 / 2
        return loss, (expected - observed + pull * (point - prior)) @ basis

    lowest = np.repeat([1e-3 * prior_scale, -np.inf], classes)  # never turn a margin around
    units = basis.diagonal()
    bounds = Bounds(lowest[: len(units)] / units, np.inf)
    found = minimize(
        loss_and_gradient,
        start[: len(units)] / units,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"gtol": 1e-3, "maxcor": 30},
    )
    scale, shift = np.split(basis @ found.x, 2)
    return scale, shift


def tune_thresholds(scores: NDArray, targets: NDArray, decision: AnyDecision, measure: Measure) -> AnyDecision:
    """The decision with thresholds that maximise the measure."""
    tune = _class_thresholds if isinstance(decision, ClassDecision) else _label_thresholds
    return replace(decision, thresholds=tune(scores, targets, decision, measure))


def _label_thresholds(scores: NDArray, targets: NDArray, decision: Decision, measure: Measure) -> dict[str, float]:
    if len(scores) < _FEW_ROWS:
        return dict.fromkeys(decision.labels, 0.5) | decision.thresholds
    fixed, measure = _meet_precision(scores, targets, decision, measure)
    thresholds = {}
    for column in range(len(decision.labels)):
        known = ~np.isnan(targets[:, column])
        thresholds[column] = _best(measure(_label_tallies(scores[known, column], targets[known, column]), decision))
    return _by_label(thresholds | fixed, decision)


def _class_thresholds(scores: NDArray, targets: NDArray, decision: Decision, measure: Measure) -> dict[str, float]:
    """Rarer classes are tried first, and the commonest gets the rest."""
    if len(scores) < _FEW_ROWS:
        return decision.thresholds
    fixed, measure = _meet_precision(scores, targets, decision, measure)
    truth, labels = targets >= 0.5, decision.labels
    order = sorted(np.argsort(truth.sum(axis=0), kind="stable").tolist(), key=lambda column: column not in fixed)
    if len(labels) == 2 and not fixed:
        order.sort(key=lambda column: labels[column] == decision.harmless_label)
    thresholds, classes = dict.fromkeys(order[:-1], 0.5) | fixed, truth.argmax(axis=1)
    for column in [column for column in order[:-1] if column not in fixed] * min(len(labels) - 1, 2):
        so_far = replace(decision, thresholds=_by_label(thresholds, decision))
        tallies = _class_tallies(scores, classes, so_far, column, earlier=order[: order.index(column)])
        thresholds[column] = _best(measure(tallies, decision))
    return _by_label(thresholds, decision)


def _meet_precision(
    scores: NDArray, targets: NDArray, decision: Decision, measure: Measure
) -> tuple[dict[int, float], Measure]:
    """The threshold that the measure's least precision fixes, if it has one; and the measure for the others."""
    if measure.label is None:
        return {}, measure
    column = decision.column(measure.label)
    known = ~np.isnan(targets[:, column])
    found = threshold_for(scores[known, column], targets[known, column] >= 0.5, "precision", measure.least_precision)
    return {column: 1.0 if found is None else found}, Measure("macro-f1")


def _by_label(thresholds: dict[int, float], decision: Decision) -> dict[str, float]:
    return {decision.labels[column]: threshold for column, threshold in thresholds.items()}


def _label_tallies(scores: NDArray, targets: NDArray) -> NDArray:
    """One label's tally at each threshold of the grid."""
    truth = (targets >= 0.5).astype(np.int64)
    taken = _taken_at_each_threshold(scores, truth, 2)
    (alarms, hits), (rejections, misses) = taken.T, (np.bincount(truth, minlength=2) - taken).T
    return np.stack([rejections, alarms, misses, hits], axis=1)[:, None]


def _class_tallies(scores: NDArray, classes: NDArray, decision: Decision, column: int, earlier: list[int]) -> NDArray:
    """Every class's tally as one column's threshold runs over the grid. The `earlier` columns are tried before it."""
    # Rows that reach this class go either to it, or to where they would go if it took none.
    size, muted = len(decision.labels), scores.copy()
    muted[:, column] = -1
    otherwise = decision.choose(muted)
    reaches, cells = ~np.isin(otherwise, earlier), classes * size + otherwise
    taken = _taken_at_each_threshold(scores[reaches, column], cells[reaches], size**2).reshape(-1, size, size)
    matrices = np.bincount(cells, minlength=size**2).reshape(size, size) - taken
    matrices[:, :, column] += taken.sum(axis=2)
    hits = np.einsum("tii->ti", matrices)
    alarms, misses = matrices.sum(axis=1) - hits, matrices.sum(axis=2) - hits
    return np.stack([len(scores) - hits - alarms - misses, alarms, misses, hits], axis=2)


def _taken_at_each_threshold(scores: NDArray, kinds: NDArray, count: int) -> NDArray:
    """How many rows of each kind reach each threshold of the grid."""
    bins = np.searchsorted(_GRID.astype(np.float32), scores, side="right")
    histogram = np.bincount(bins * count + kinds, minlength=(len(_GRID) + 1) * count).reshape(-1, count)
    return np.cumsum(histogram[::-1], axis=0)[::-1][1:]


def _best(values: NDArray) -> float:
    """The threshold at the top of the smoothed curve, which moves less from sample to sample; 0.5 breaks ties."""
    smooth = np.convolve(np.pad(values, 2, mode="edge"), [1, 2, 3, 2, 1], mode="valid")
    return float(_GRID[np.argmax(smooth - 1e-6 * np.abs(_GRID - 0.5))])
