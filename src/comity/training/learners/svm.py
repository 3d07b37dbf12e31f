"""A linear support vector machine with the squared hinge loss, each class against the rest."""

from functools import partial

from comity.training.learners.solvers import fit_one_against_rest
from comity.training.task import Learner

LEARNER = Learner(
    partial(fit_one_against_rest, logistic=False),
    params={"C": 0.1, "bayes_prior": 0.75, "tol": 0.02, "max_iter": 100},
    grid={
        "ngrams": [(1, 2), (1, 1), (1, 3)],
        "char_ngrams": [(3, 4), (2, 5), None],
        "min_df": [2, 5],
        "bayes_prior": [0.75, 0.0, 0.4, 1.2],
        "class_weight": ["sqrt", "balanced", "none"],
        "C": [0.003, 0.01, 0.03, 0.1, 0.3, 1.0],
    },
    gives="distances",
)
