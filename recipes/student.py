"""The bundled network: what it learns from, and its training."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comity.model.scorers.network import NetworkScorer
from comity.progress import Progress
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from comity.training.learners.network import common_words
from comity.training.learners.network.trainer import Schedule, Sizes, Trainer, random_weights
from recipes.corpora import LABELS, WEIGHTS

TOXICITY = LABELS.index("toxicity")
IMPLICATIONS = tuple(
    (LABELS.index(name), TOXICITY) for name in ("severe_toxicity", "insult", "threat", "identity_attack")
)
_LABEL_WEIGHTS = np.array([1.0, 0.2, 0.3, 0.3, 0.5, 0.8], np.float32)
_REPEATS = {
    "seed": 6,
    "dynahate": 6,
    "hatemoji": 8,
    "euphemistic_abuse": 8,
    "identity_remarks": 6,
    "github_incivility": 4,
    "wikipedia": 4,
    "span": 3,
    "identity_sentences": 4,
}


@dataclass(frozen=True, kw_only=True)
class Design:
    words: int = 110_000
    sizes: Sizes = Sizes(word=48, subword=32, buckets=2**16, channels=64, hidden=32)
    spread: float = 0.3
    """Of the pretrained word vectors."""
    schedule: Schedule = Schedule(
        epochs=3, batch_size=512, learning_rate=0.004, vector_rate=0.012, dropout=0.0, word_dropout=2.5
    )


def examples(rows: pd.DataFrame, labelled: pd.DataFrame) -> pd.DataFrame:
    """Texts with a target per label. Where a text has both, people's labels and a model's are averaged."""
    labelled = labelled.drop_duplicates("text").set_index("text")
    real = rows[rows.split == "train"].drop_duplicates("text").set_index("text")
    taught = labelled[LABELS].reindex(real.index)
    real[LABELS] = ((real[LABELS] + taught) / 2).fillna(taught).fillna(real[LABELS])
    real["weight"] = real.source.map(WEIGHTS).fillna(1)
    repeats = real.source.str.split().str[0].map(_REPEATS).fillna(1).astype(int)
    parts = [
        labelled[~labelled.index.isin(real.index)].assign(weight=1.0),
        real.iloc[np.repeat(np.arange(len(real)), repeats)],
    ]
    table = pd.concat(parts)[["source", "weight", *LABELS]].dropna(subset=LABELS, how="all").reset_index()
    table[LABELS] = _consistent(table[LABELS].to_numpy(np.float32, copy=True))
    return table


def _consistent(targets: NDArray) -> NDArray:
    for narrow, broad in IMPLICATIONS:
        # Not where toxicity is unknown: only the hateful side of a corpus would get a target.
        is_implied = ~np.isnan(targets[:, broad])
        targets[is_implied, broad] = np.fmax(targets[is_implied, broad], targets[is_implied, narrow])
    return targets


def train(table: pd.DataFrame, vectors: pd.DataFrame, design: Design, progress: Progress) -> NetworkScorer:
    corpus, random = Corpus.of(table.text, Tokeniser(), by_passage=True), np.random.default_rng(0)
    words, targets = common_words(corpus, design.words), table[LABELS].to_numpy(np.float32)
    weights = random_weights(len(words.keys), len(LABELS), random, sizes=design.sizes)
    pretrained = vectors.iloc[:, : design.sizes.word].reindex(words.to_list()).fillna(0).to_numpy()
    weights.word_vectors[:, : pretrained.shape[1]] = (design.spread * pretrained).clip(-1, 1)
    Trainer(weights, words, corpus).fit(
        np.arange(len(table)),
        np.nan_to_num(targets),
        _LABEL_WEIGHTS * ~np.isnan(targets) * table[["weight"]].to_numpy(np.float32),
        softmax=False,
        schedule=design.schedule,
        random=random,
        progress=progress,
    )
    return NetworkScorer(words, weights.quantised())


def tidied(scorer: NetworkScorer, common: list[str]) -> NetworkScorer:
    """With ordinary words first, as word lists show only those, and without the addresses of Wikipedia's editors."""
    words, ordinary = scorer.words.to_list(), set(common)
    kept = [row for row, word in enumerate(words) if not re.search(r"\d+\.\d+\.\d+", word)]
    order = np.array(sorted(kept, key=lambda row: words[row] not in ordinary))
    return NetworkScorer(
        scorer.words.take(order), scorer.weights._replace(word_vectors=scorer.weights.word_vectors[order])
    )
