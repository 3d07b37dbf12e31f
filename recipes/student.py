"""The bundled network: what it learns from, and its training."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from comity.model.scorers.network import NetworkScorer
from comity.progress import Progress, silent
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from comity.training.learners.network import common_words
from comity.training.learners.network.trainer import Schedule, Sizes, Trainer, random_weights
from recipes.corpora import LABELS, WEIGHTS
from recipes.kinship import KinshipTrainer
from recipes.sentences import all_sentences

TOXICITY, PROFANITY = LABELS.index("toxicity"), LABELS.index("profanity")
IMPLICATIONS = tuple(
    (LABELS.index(name), TOXICITY) for name in ("severe_toxicity", "insult", "threat", "identity_attack")
)
_LABEL_WEIGHTS = np.array([1.0, 0.2, 0.3, 0.3, 0.5, 0.8], np.float32)
_SWEARING = 0.4
_COMMITTEE_SAY = 0.6
_DRILLED_WORDS, _DRILLS = 15_000, 20
_SAY = {"wikipedia": 4.0, "seed": 0.75, "edit": 0.36}
"""Long, harmless comments show where a false alarm lurks. Edits are many, and half of them harmful."""
_REPEATS = {
    "seed": 5, "hatemoji": 5, "euphemistic_abuse": 6, "identity_remarks": 5, "dynahate": 3, "github_incivility": 5,
    "prose": 4, "identity_sentences": 3, "wikipedia": 2, "span": 2, "sentence": 2, "reddit": 2, "talk_pages": 2,
    "toxic_spans": 2, "civil_comments": 2, "toxichat": 2, "sbic": 2, "politeness": 2, "paradetox": 2,
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Design:
    words: int = 110_000
    sizes: Sizes = Sizes(word=48, subword=16, buckets=2**16, channels=64, hidden=32)
    spread: float = 0.3
    """Of the pretrained word vectors."""
    schedule: Schedule = Schedule(
        epochs=4, batch_size=512, learning_rate=0.006, vector_rate=0.012, dropout=0.0, word_dropout=1.5
    )
    seed: int = 0


def examples(rows: pd.DataFrame, labelled: pd.DataFrame) -> pd.DataFrame:
    """Texts with a target per label. Where a text has both, people's labels and a model's are averaged."""
    labelled = labelled.drop_duplicates("text").set_index("text")
    real = rows[rows.split == "train"].drop_duplicates("text").set_index("text")
    # People who found a comment harmless found each of its sentences so.
    innocent = set(all_sentences(real.index[real.toxicity == 0].tolist())) - set(real.index.tolist())
    labelled[LABELS] = labelled[LABELS].mul(
        [0.5 if text in innocent else 1.0 for text in labelled.index.tolist()], axis=0
    )
    taught = labelled[LABELS].reindex(real.index)
    real[LABELS] = ((real[LABELS] + taught) / 2).fillna(taught).fillna(real[LABELS])
    table = pd.concat([labelled[~labelled.index.isin(real.index)], real])[["source", *LABELS]]
    repeats = table.source.str.split().str[0].map(_REPEATS).fillna(1).astype(int)
    table = table.iloc[np.repeat(np.arange(len(table)), repeats)].dropna(subset=LABELS, how="all").reset_index()
    table[LABELS] = consistent(table[LABELS].to_numpy(np.float32, copy=True))
    return table.assign(weight=table.source.str.split().str[0].map(WEIGHTS | _SAY).fillna(1))


def consistent(targets: NDArray) -> NDArray:
    # Raters find swearing somewhat toxic even when it is friendly: it should rank above clean text, yet not flag.
    targets[:, TOXICITY] = np.maximum(targets[:, TOXICITY], _SWEARING * np.nan_to_num(targets[:, PROFANITY]))
    for narrow, broad in IMPLICATIONS:
        # Not where toxicity is unknown: only the hateful side of a corpus would get a target.
        is_implied = ~np.isnan(targets[:, broad])
        targets[is_implied, broad] = np.fmax(targets[is_implied, broad], targets[is_implied, narrow])
    return targets


def train(table: pd.DataFrame, vectors: pd.DataFrame, design: Design, progress: Progress) -> NetworkScorer:
    corpus = Corpus.of(table.text, Tokeniser(), by_passage=True)
    words = common_words(corpus, design.words)
    weights = random_weights(len(words.keys), len(LABELS), np.random.default_rng(design.seed), sizes=design.sizes)
    pretrained = vectors.reindex(words.to_list()).fillna(0).to_numpy(np.float32)
    trainer = KinshipTrainer(weights, words, corpus, pretrained, design.spread)
    fit(trainer, table, design, progress)
    trainer.fold()
    return NetworkScorer(words, weights.quantised())


def fit(trainer: Trainer, table: pd.DataFrame, design: Design, progress: Progress = silent) -> None:
    targets = table[LABELS].to_numpy(np.float32)
    trainer.fit(
        np.arange(len(table)),
        np.nan_to_num(targets),
        _LABEL_WEIGHTS * ~np.isnan(targets) * table[["weight"]].to_numpy(np.float32),
        softmax=False,
        schedule=design.schedule,
        random=np.random.default_rng(design.seed + 1),
        progress=progress,
    )


def smoothed(table: pd.DataFrame, committee: list[NetworkScorer]) -> pd.DataFrame:
    """With targets that lean towards the average of some other networks, which also fills those that are unknown.

    That spares the network its own quirks, and what no network of its kind can learn. Calm posts stay calm.
    A copy goes by its original, or the committee would pass on its weakness for padding and disguises.
    """
    corpus, rows = Corpus.of(table.original.fillna(table.text), Tokeniser(), by_passage=True), np.arange(len(table))
    margins = [Trainer(own.weights.dequantised(), own.words, corpus).margins(rows) for own in committee]
    average = pd.DataFrame(expit(np.mean(margins, axis=0)), table.index, LABELS)
    blend = (table[LABELS] + _COMMITTEE_SAY * (average - table[LABELS])).fillna(average)
    return table.assign(**blend.mask(table.source == "post", table[LABELS], axis=0))


def drilled(table: pd.DataFrame, common: list[str]) -> pd.DataFrame:
    """With the commonest words alone many times over, and the benefit of the doubt for each.

    Otherwise "slow" or "mouth" is judged by the company that it keeps.
    """
    is_drilled = (table.source == "word") & table.text.isin(common[:_DRILLED_WORDS])
    words = table[is_drilled].drop_duplicates("text")
    return pd.concat([table[~is_drilled], *[words.assign(**words[LABELS] ** 2)] * _DRILLS], ignore_index=True)


def tidied(scorer: NetworkScorer, common: list[str]) -> NetworkScorer:
    """With ordinary words first, as word lists show only those, and without the addresses of Wikipedia's editors."""
    words, ordinary = scorer.words.to_list(), set(common)
    kept = [row for row, word in enumerate(words) if not re.search(r"\d+\.\d+\.\d+", word)]
    order = np.array(sorted(kept, key=lambda row: words[row] not in ordinary))
    weights = scorer.weights._replace(word_vectors=scorer.weights.word_vectors[order])
    return NetworkScorer(scorer.words.take(order), weights, scorer.by_character)
