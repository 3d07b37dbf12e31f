"""A small recurrent network, trained on the CPU from scratch or from another model."""

import numpy as np

from comity.compiled.keys import find_all, new_table
from comity.errors import SettingsError
from comity.model.scorers.network import NetworkScorer, Weights
from comity.text.corpus import Corpus
from comity.text.tokens import Spellings
from comity.training.learners.network.trainer import Schedule, Trainer, random_weights
from comity.training.task import Fit, Learner, Task

_MAX_WORDS = 100_000
_SIZES = {"word_size": 32, "subword_size": 32, "buckets": 2**15, "hidden": 64}


def fit(task: Task) -> Fit:
    random, corpus, params = np.random.default_rng(task.seed), task.texts.corpus(task.tokeniser), task.params
    words = common_words(corpus.take(task.train), _MAX_WORDS)
    if task.start_from is None:
        weights = random_weights(len(words.keys), task.targets.shape[1], random, sizes=_SIZES)
    else:
        words, weights = _inherited(task, words)
    batch_size = int(np.clip(len(task.train) // 100, 16, 256))
    rates = params["learning_rate"], params["vector_rate"]
    # A small file needs more passes to get enough steps.
    epochs = max(params["epochs"], min(params["epochs"] * 60 * batch_size / len(task.train), 20))
    schedule = Schedule(epochs, batch_size, *rates, params["dropout"], params["word_dropout"])
    trainer = Trainer(weights, words, corpus)
    trainer.fit(task.train, task.targets, task.weights, task.softmax, schedule, random, task.progress)
    return Fit(trainer.margins(task.held_out), lambda: NetworkScorer(words, weights.quantised()))


def common_words(corpus: Corpus, most: int) -> Spellings:
    """Words that occur twice or more, commonest first."""
    counts = corpus.word_counts()
    return corpus.words.take(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= 2), most)])


def _inherited(task: Task, words: Spellings) -> tuple[Spellings, Weights]:
    """The parent's network, with a row for each of the user's new words and an output for each label."""
    assert task.start_from is not None
    parent = task.start_from.scorer
    if not isinstance(parent, NetworkScorer):
        raise SettingsError(f"Only a network can be adapted, and that model is {parent.kind}. Start from 'default'.")
    weights = parent.weights.dequantised()
    new = words.take(np.flatnonzero(find_all(new_table(parent.words.keys), words.keys) < 0))
    sources, factors, shifts = (np.array(column) for column in zip(*task.start_outputs, strict=True))
    return Spellings.concatenate([parent.words, new]), weights._replace(
        word_vectors=np.pad(weights.word_vectors, ((0, len(new.keys)), (0, 0))),
        output_weights=np.ascontiguousarray(weights.output_weights[:, sources] * factors, np.float32),
        output_bias=(weights.output_bias[sources] * factors + shifts).astype(np.float32),
    )


LEARNER = Learner(
    fit,
    params={"epochs": 2.0, "learning_rate": 0.003, "vector_rate": 0.1, "dropout": 0.2, "word_dropout": 6.0},
    grid={"epochs": [1.5, 2.0, 3.0, 5.0], "word_dropout": [1.5, 6.0, 15.0], "class_weight": ["none", "sqrt"]},
    adapting={"learning_rate": 0.0015, "vector_rate": 0.002, "dropout": 0.05, "word_dropout": 1.5},
    uses_features=False,
)
