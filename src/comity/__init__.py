"""comity finds toxic comments and hate speech, says why, and learns from your own labels.

>>> import comity
>>> comity.load().check("You are an idiot.").flagged
True
"""

import importlib
from typing import TYPE_CHECKING, Any

from comity.errors import ComityError, DataError, ModelFileError, SettingsError, WorseModelError

if TYPE_CHECKING:
    from comity.api import compare, evaluate, train
    from comity.datasets.dataset import Dataset
    from comity.datasets.labelled import read_dataset
    from comity.estimator import TextClassifier
    from comity.model.model import Model, load
    from comity.report.censor import Censor
    from comity.report.words import words

__version__ = "0.1.0"
__all__ = [
    "Censor",
    "ComityError",
    "DataError",
    "Dataset",
    "Model",
    "ModelFileError",
    "SettingsError",
    "TextClassifier",
    "WorseModelError",
    "__version__",
    "compare",
    "evaluate",
    "load",
    "read_dataset",
    "train",
    "words",
]

# Imported on first use, so that scoring never pays for scikit-learn or Matplotlib.
_HOMES = {
    "Censor": "report.censor",
    "Dataset": "datasets.dataset",
    "Model": "model.model",
    "TextClassifier": "estimator",
    "compare": "api",
    "evaluate": "api",
    "load": "model.model",
    "read_dataset": "datasets.labelled",
    "train": "api",
    "words": "report.words",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'comity' has no attribute {name!r}")
    return getattr(importlib.import_module(f"comity.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
