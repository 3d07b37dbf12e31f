"""Dual coordinate descent for the linear SVM and logistic regression.

These are LIBLINEAR's methods (Hsieh et al. 2008; Yu, Huang and Lin 2011) and reach its optimum, with the
intercept as a constant feature. They work on the shared float32 matrix without the interpreter lock,
where LIBLINEAR would first copy it at three times the size.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import inlined, kernel
from comity.compiled.machine import prefetch
from comity.compiled.threads import thread_map
from comity.features.matrix import Matrix
from comity.model.scorers.linear import LinearScorer, linear_margins
from comity.training.task import Fit, Task

_SMOOTHING, _FLOOR = 3.0, 0.1


def fit_one_against_rest(task: Task, logistic: bool) -> Fit:
    features = task.features()

    def solve(output: int) -> NDArray:
        rows, classes, weights = task.against_rest(output)
        sides = np.where(task.weights[:, output] > 0, np.where(task.targets[:, output] >= 0.5, 1, -1), 0)
        variances = _prior_variances(features.train, sides, task.params["bayes_prior"])
        signs, costs = 2.0 * classes - 1, task.params["C"] * weights.astype(np.float64)
        return _solve(features.train, rows, signs, costs, variances, logistic, task.params, task.seed)

    solution = np.stack(thread_map(solve, range(task.targets.shape[1]), task.threads), axis=1)
    weights, bias, vectoriser = solution[:-1], solution[-1], features.vectoriser
    return Fit(linear_margins(features.held_out, weights, bias), lambda: LinearScorer(vectoriser(), weights, bias))


def _prior_variances(matrix: Matrix, sides: NDArray, power: float) -> NDArray:
    """The inverse of each weight's penalty. A feature that naive Bayes finds telling gets more, which is the same
    as scaling it by its log-count ratio (Wang and Manning 2012). With a power of zero all get the same."""
    if not power:
        return np.ones(matrix.width, np.float32)
    yes, no = (matrix.document_frequencies(np.flatnonzero(sides == side)) for side in (1, -1))
    share = (yes.sum() + 1) / (yes.sum() + no.sum() + 2)
    ratios = np.log((yes / share + _SMOOTHING) / (no / (1 - share) + _SMOOTHING))
    variances = (np.abs(ratios) + _FLOOR) ** (2 * power)
    return (variances / np.average(variances, weights=np.sqrt(yes + no + 1e-9))).astype(np.float32)


def _solve(
    matrix: Matrix,
    rows: NDArray,
    signs: NDArray,
    costs: NDArray,
    variances: NDArray,
    logistic: bool,
    params: dict[str, Any],
    seed: int,
) -> NDArray:
    """The weights, with the intercept last. Each example has one of the matrix's `rows`, a sign and a cost."""
    random, everyone = np.random.default_rng(seed), np.arange(len(rows))
    weights, duals, norms = np.zeros(matrix.width + 1, np.float32), np.zeros(len(signs)), np.zeros(len(signs))
    gradients = np.zeros(len(signs))
    active = everyone
    for done in range(1, params["max_iter"] + 1):
        _sweep(
            *matrix[:3],
            rows,
            random.permutation(active),
            signs,
            costs,
            variances,
            logistic,
            norms,
            duals,
            gradients,
            weights,
        )
        violations = np.where(duals[active] > 0, np.abs(gradients[active]), -gradients[active])
        # The root mean square, not the worst: a few stubborn rows hardly move the weights.
        if np.sqrt(np.square(violations.clip(0)).sum() / max(len(everyone), 1)) < params["tol"]:
            if len(active) == len(everyone):
                break
            active = everyone
        elif done % 8 == 0:
            active = everyone
        else:
            # Rows far on the right side of the margin rest for a few passes.
            active = active[(duals[active] > 0) | (gradients[active] < min(violations.max(), 0.3))]
    return weights


@inlined
def _logistic_step(dual: float, cost: float, margin: float, norm: float) -> tuple[float, float]:
    """A row's best dual given the others', by Newton's method on its logit; and its gradient beforehand."""
    logit = math.log(dual / (cost - dual)) if dual > 0 else -abs(margin) - 4
    gradient = (logit + margin) * min(4 * math.sqrt(dual / cost), 1.0) if dual > 0 else 1.0
    # The function is convex below zero and concave above, so steps that stop at zero cannot oscillate.
    for _ in range(30):
        share = 1 / (1 + math.exp(-logit))
        step = (logit + margin + norm * (cost * share - dual)) / (1 + norm * cost * share * (1 - share))
        logit = 0.0 if logit * (logit - step) < 0 else logit - step
        if abs(step) < 1e-2:
            break
    return cost / (1 + math.exp(-min(max(logit, -30.0), 30.0))), gradient


@kernel
def _sweep(
    bounds: NDArray,
    columns: NDArray,
    values: NDArray,
    rows: NDArray,
    order: NDArray,
    signs: NDArray,
    costs: NDArray,
    variances: NDArray,
    logistic: bool,
    norms: NDArray,
    duals: NDArray,
    gradients: NDArray,
    weights: NDArray,
) -> None:
    intercept = weights.size - 1
    for index in range(order.size):
        example, ahead = order[index], rows[order[min(index + 2, order.size - 1)]]
        for entry in range(bounds[ahead], bounds[ahead + 1], 16):
            prefetch(columns, entry)
            prefetch(values, entry)
        entries = range(np.uint64(bounds[rows[example]]), np.uint64(bounds[rows[example] + 1]))
        if not norms[example]:
            norm = 1.0
            for entry in entries:
                norm += values[entry] ** 2 * variances[np.uint64(columns[entry])]
            norms[example] = norm
        margin, sign, cost, before = weights[intercept], signs[example], costs[example], duals[example]
        for entry in entries:
            margin += weights[np.uint64(columns[entry])] * values[entry]
        if logistic:
            dual, gradients[example] = _logistic_step(before, cost, sign * margin, norms[example])
        else:
            gradients[example] = sign * margin - 1 + before / (2 * cost)
            dual = max(before - gradients[example] / (norms[example] + 1 / (2 * cost)), 0.0)
        change, duals[example] = np.float32((dual - before) * sign), dual
        if change:
            weights[intercept] += change
            for entry in entries:
                weights[np.uint64(columns[entry])] += change * values[entry] * variances[np.uint64(columns[entry])]
