"""A small recurrent network, trained on the CPU from scratch or from another model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import find_all
from comity.model.decision import ClassDecision, Decision
from comity.model.scorers.network import NetworkScorer, Weights
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings
from comity.training.learners.network.trainer import Schedule, Sizes, Trainer, random_weights
from comity.training.task import Fit, Learner, Task

_MAX_WORDS = 100_000


def fit(task: Task) -> Fit:
    random, start = np.random.default_rng(task.seed), task.start_from
    corpus = task.texts.corpus(task.tokeniser, by_passage=task.passages_by is not None)
    words, by_character = common_words(corpus.take(task.train)), start is None or start.by_character
    if start is None:
        weights = random_weights(len(words.keys), task.targets.shape[1], random, sizes=Sizes())
    else:
        words, weights = extended(start, words)
    trainer = Trainer(weights, words, corpus, harm_weights(task.passages_by), by_character=by_character)
    trainer.fit(
        task.train,
        task.targets,
        task.weights,
        softmax=task.softmax,
        schedule=schedule_for(task.params, len(task.train)),
        random=random,
        progress=task.progress,
    )
    return Fit(trainer.margins(task.held_out), lambda: NetworkScorer(words, weights.quantised(), by_character))


def schedule_for(params: dict[str, Any], rows: int) -> Schedule:
    batch_size = int(np.clip(rows // 100, 16, 256))
    return Schedule(
        # A small file needs more passes to get enough steps.
        epochs=max(params["epochs"], min(params["epochs"] * 60 * batch_size / rows, 20)),
        batch_size=batch_size,
        learning_rate=params["learning_rate"],
        vector_rate=params["vector_rate"],
        dropout=params["dropout"],
        word_dropout=params["word_dropout"],
    )


def harm_weights(decision: Decision | None) -> NDArray | None:
    """For classes, the weights by which the outputs add up to the others' lead over the harmless one."""
    if not isinstance(decision, ClassDecision):
        return None
    harm = np.full(len(decision.labels), 1 / (len(decision.labels) - 1))
    harm[decision.harmless_column] = -1
    return harm[1:] if len(harm) == 2 else harm


def common_words(corpus: Corpus, most: int = _MAX_WORDS) -> Spellings:
    """Words that occur twice or more, commonest first."""
    counts = corpus.word_counts()
    return corpus.words.take(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= 2), most)])


def extended(network: NetworkScorer, words: Spellings) -> tuple[Spellings, Weights]:
    """A network's words and weights to train on, with a blank row for each of these words that it lacks."""
    new, weights = (
        words.take(np.flatnonzero(find_all(network.vocabulary.table, words.keys) < 0)),
        network.weights.dequantised(),
    )
    word_vectors = np.pad(weights.word_vectors, ((0, len(new.keys)), (0, 0)))
    return Spellings.concatenate([network.words, new]), weights._replace(word_vectors=word_vectors)


LEARNER = Learner(
    fit,
    params={"epochs": 2.0, "learning_rate": 0.003, "vector_rate": 0.1, "dropout": 0.2, "word_dropout": 6.0},
    grid={"epochs": [1.5, 2.0, 3.0, 5.0], "word_dropout": [1.5, 6.0, 15.0], "class_weight": ["none", "sqrt"]},
    adapting={"learning_rate": 0.0015, "vector_rate": 0.002, "dropout": 0.05, "word_dropout": 1.5},
    uses_features=False,
)
