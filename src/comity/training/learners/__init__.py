"""Learners fit examples and export a scorer. To add one, write a module with a `LEARNER` and name it here."""

import importlib
from typing import TYPE_CHECKING

from comity.errors import SettingsError

if TYPE_CHECKING:
    from comity.training.task import Learner

NAMES = ("bayes", "svm", "logistic", "forest", "xgboost", "network", "transformer")


def learner_named(name: str) -> "Learner":
    if name not in NAMES:
        raise SettingsError(f"There is no learner {name!r}. Choose from: {', '.join(NAMES)}.")
    return importlib.import_module(f"comity.training.learners.{name}").LEARNER
