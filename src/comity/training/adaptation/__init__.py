"""A child of another model. Each row teaches the network of its own language, and the rest stay as they are."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from comity.datasets.dataset import Dataset
from comity.model.identifier import ONE_LANGUAGE
from comity.model.languages import Language
from comity.model.lexicon import Lexicon
from comity.model.model import Model
from comity.model.pipeline import Pipeline
from comity.model.rules import Rules
from comity.model.scorers.network import NetworkScorer
from comity.progress import Progress
from comity.text.corpus import Corpus
from comity.training.adaptation.corrections import Corrections, contradicts
from comity.training.adaptation.outputs import network_of, relabelled, shared_targets
from comity.training.adaptation.routes import Routes, plain
from comity.training.options import TrainingOptions

_FEWEST_OF_A_CLASS = 20
"""What a language other than the data's main one needs for a calibration and thresholds of its own."""


def adapted(
    parent: Model,
    data: Dataset,
    settings: TrainingOptions,
    *,
    cross_validated: Callable[[Dataset], Language],
    progress: Progress,
) -> Pipeline:
    """In the parent's labels, rows are taken as corrections. New labels are `cross_validated`, where they can be."""
    routes, is_shared = Routes.of(parent, data), shared_targets(parent.decision, data) is not None
    if not is_shared:
        data.require_examples(2)
    heir = plain(parent) if is_shared else relabelled(parent, data)

    def corrections(number: int, rows: Dataset) -> Corrections:
        return Corrections(parent=heir, number=number, data=rows, settings=settings, progress=progress)

    pipeline = replace(heir.pipeline, rules=parent.pipeline.rules if heir.decision.can_flag else Rules())
    if routes.is_foreign:
        language = corrections(0, data).relearnt() if is_shared else cross_validated(data)
        language = replace(language, code=None, lexicon=Lexicon.learn(Corpus.of(data.texts, settings.tokeniser)))
        return replace(pipeline, languages=(language,), identifier=ONE_LANGUAGE)

    languages, are_corrections = list(pipeline.languages), is_shared or contradicts(heir, data)
    for number in routes.used:
        rows, old = data.take(np.flatnonzero(routes.numbers == number)), languages[number]
        is_too_few = are_corrections or rows.rarest()[1] < (2 if number == routes.main else _FEWEST_OF_A_CLASS)
        new = corrections(number, rows).learnt() if is_too_few else cross_validated(rows)
        lexicon = old.lexicon and old.lexicon.with_jargon(Corpus.of(rows.texts, settings.tokeniser))
        languages[number] = replace(new, code=old.code, lexicon=lexicon)
    return replace(pipeline, languages=tuple(languages))


def starting_network(parent: Model, data: Dataset) -> NetworkScorer:
    """That of the data's main language, with an output for each of the data's."""
    return network_of(relabelled(parent, data).pipeline.languages[Routes.of(parent, data).main])
