"""Logistic regression, each class against the rest."""

from functools import partial

from comity.training.learners import svm
from comity.training.learners.solvers import fit_one_against_rest
from comity.training.task import Learner

LEARNER = Learner(
    partial(fit_one_against_rest, logistic=True),
    params={"C": 2.0, "bayes_prior": 0.75, "tol": 0.02, "max_iter": 100},
    grid=svm.LEARNER.grid | {"C": [0.03, 0.1, 0.3, 1.0, 2.0, 5.0, 15.0]},
)
