"""One language's network. It starts as the English one seen through a dictionary."""

import numpy as np
import pandas as pd
from scipy import sparse

from comity.model.scorers.network import VECTOR_LIMIT, NetworkScorer, Weights
from comity.text.tokens import Spellings
from comity.training.learners.network.trainer import Schedule, Sizes, random_weights
from recipes.student import Design

DESIGN = Design(
    words=52_000,
    sizes=Sizes(word=24, subword=16, buckets=2**15, channels=64, hidden=32),
    schedule=Schedule(epochs=1.2, batch_size=256, learning_rate=0.002, vector_rate=0.02, dropout=0.1, word_dropout=4.0),
)
_COMMON_WORDS = 30_000


def inherited(english: NetworkScorer, glossary: pd.DataFrame, words: Spellings, design: Design) -> Weights:
    """Each word gets the mean gates and pushes of its English equivalents, as far as a narrow vector can hold them."""
    parent, width = english.weights.dequantised(), design.sizes.word
    cells = english.cells / np.float32(128)
    mean = cells[:_COMMON_WORDS].mean(axis=0)
    _, strengths, axes = np.linalg.svd(cells[:_COMMON_WORDS] - mean, full_matrices=False)
    scales = strengths[:width] / np.sqrt(min(len(cells), _COMMON_WORDS)) / design.spread
    rows = pd.Index(words.to_list(), dtype=object).get_indexer(glossary.foreign)
    columns = pd.Index(english.words.to_list(), dtype=object).get_indexer(glossary.english)
    is_known = (rows >= 0) & (columns >= 0)
    links = sparse.csr_array(
        (glossary.chance.to_numpy()[is_known], (rows[is_known], columns[is_known])), (len(words.keys), len(cells))
    )
    vectors = links @ ((cells - mean) @ axes[:width].T / scales) / (links.sum(axis=1)[:, None] + 1e-9)
    fresh = random_weights(0, english.outputs, np.random.default_rng(0), sizes=design.sizes)
    fresh.cell_weights[:width] = scales[:, None] * axes[:width]
    return parent._replace(
        word_vectors=vectors.clip(-VECTOR_LIMIT, VECTOR_LIMIT).astype(np.float32),
        subword_vectors=fresh.subword_vectors,
        cell_weights=fresh.cell_weights,
        cell_bias=mean,
    )
