"""A small recurrent network, trained on the CPU from scratch or from another model."""

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import find_all, new_table
from comity.errors import SettingsError
from comity.model.decision import ClassDecision, Decision
from comity.model.scorers.network import NetworkScorer, Weights
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings
from comity.training.learners.network.trainer import Schedule, Sizes, Trainer, random_weights
from comity.training.task import Fit, Learner, Task

_MAX_WORDS = 100_000


def fit(task: Task) -> Fit:
    random, params = np.random.default_rng(task.seed), task.params
    corpus = task.texts.corpus(task.tokeniser, by_passage=task.passages_by is not None)
    words = common_words(corpus.take(task.train), _MAX_WORDS)
    if task.start_from is None:
        weights, by_character = random_weights(len(words.keys), task.targets.shape[1], random, sizes=Sizes()), True
    else:
        words, weights, by_character = _inherited(task, words)
    batch_size = int(np.clip(len(task.train) // 100, 16, 256))
    schedule = Schedule(
        # A small file needs more passes to get enough steps.
        epochs=max(params["epochs"], min(params["epochs"] * 60 * batch_size / len(task.train), 20)),
        batch_size=batch_size,
        learning_rate=params["learning_rate"],
        vector_rate=params["vector_rate"],
        dropout=params["dropout"],
        word_dropout=params["word_dropout"],
    )
    trainer = Trainer(weights, words, corpus, _harm(task.passages_by), by_character=by_character)
    trainer.fit(
        task.train,
        task.targets,
        task.weights,
        softmax=task.softmax,
        schedule=schedule,
        random=random,
        progress=task.progress,
    )
    return Fit(trainer.margins(task.held_out), lambda: NetworkScorer(words, weights.quantised(), by_character))


def _harm(decision: Decision | None) -> NDArray | None:
    """For classes, the weights by which the outputs add up to the others' lead over the harmless one."""
    if not isinstance(decision, ClassDecision):
        return None
    harm = np.full(len(decision.labels), 1 / (len(decision.labels) - 1))
    harm[decision.harmless_column] = -1
    return harm[1:] if len(harm) == 2 else harm


def common_words(corpus: Corpus, most: int) -> Spellings:
    """Words that occur twice or more, commonest first."""
    counts = corpus.word_counts()
    return corpus.words.take(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= 2), most)])


def _inherited(task: Task, words: Spellings) -> tuple[Spellings, Weights, bool]:
    """The parent's network, with a row for each of the user's new words and an output for each label."""
    assert task.start_from is not None
    parent = task.start_from.scorer
    if not isinstance(parent, NetworkScorer):
        raise SettingsError(f"Only a network can be adapted, and that model is {parent.kind}. Start from 'default'.")
    weights = parent.weights.dequantised()
    new = words.take(np.flatnonzero(find_all(new_table(parent.words.keys), words.keys) < 0))
    sources, factors, shifts = (np.array(column) for column in zip(*task.start_outputs, strict=True))
    weights = weights._replace(
        word_vectors=np.pad(weights.word_vectors, ((0, len(new.keys)), (0, 0))),
        output_weights=np.ascontiguousarray(weights.output_weights[:, sources] * factors, np.float32),
        output_bias=(weights.output_bias[sources] * factors + shifts).astype(np.float32),
    )
    return Spellings.concatenate([parent.words, new]), weights, parent.by_character


LEARNER = Learner(
    fit,
    params={"epochs": 2.0, "learning_rate": 0.003, "vector_rate": 0.1, "dropout": 0.2, "word_dropout": 6.0},
    grid={"epochs": [1.5, 2.0, 3.0, 5.0], "word_dropout": [1.5, 6.0, 15.0], "class_weight": ["none", "sqrt"]},
    adapting={"learning_rate": 0.0015, "vector_rate": 0.002, "dropout": 0.05, "word_dropout": 1.5},
    uses_features=False,
)
