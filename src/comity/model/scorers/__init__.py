"""Scorers turn tokens into margins. They are plain arrays and compiled code, free of any learner."""

import importlib

from comity.model.scorers.base import Scorer

_CLASSES = {
    "linear": "LinearScorer",
    "trees": "TreeScorer",
    "network": "NetworkScorer",
    "transformer": "TransformerScorer",
}


def scorer_class(kind: str) -> type[Scorer]:
    name = _CLASSES[kind]
    return getattr(importlib.import_module(f"comity.model.scorers.{kind}"), name)
