"""Pretrained word vectors for the network to start from, so that rare words resemble their common kin."""

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from comity.model.scorers.transformer import TransformerScorer, by_length
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from recipes.teacher import readable, to_eight_bits

ENCODER = "sentence-transformers/all-mpnet-base-v2"
DIMENSIONS = 256


def word_vectors(texts: list[str], vocabulary: list[str], encoder: str) -> pd.DataFrame:
    """A row for each word that the texts use twice or the vocabulary lists: principal components, largest first."""
    corpus = Corpus.of([*texts, *vocabulary, *vocabulary], Tokeniser())
    counts = corpus.word_counts()
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= 2)]
    words = corpus.words.take(order).to_list()
    splitter = transformers.AutoTokenizer.from_pretrained(encoder).backend_tokenizer
    scorer = TransformerScorer(transformers.AutoModel.from_pretrained(encoder), splitter, 1, 64, [])
    to_eight_bits(scorer.network.encoder)
    windows = scorer.windows([readable(word) for word in words])
    firsts, vectors = windows.rows[:-1], np.empty((len(words), scorer.network.head.in_features), np.float32)
    sizes = windows.sizes[firsts]
    with torch.inference_mode():
        for batch in by_length(np.argsort(sizes), sizes, 2048):
            vectors[batch] = scorer.embed(windows, firsts[batch]).cpu().numpy()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    reduced = PCA(min(DIMENSIONS, vectors.shape[1]), random_state=0).fit(vectors[:30_000]).transform(vectors)
    return pd.DataFrame(reduced / reduced.std(), index=words).rename(columns=str).astype(np.float32)


def neighbours(vectors: pd.DataFrame, vocabulary: list[str]) -> dict[str, list[str]]:
    """The nearest words to each common one. The commonest of all hold a sentence together, and are left out."""
    words = vectors[vectors.index.isin(vocabulary[100:25_000])]
    nearest = (
        NearestNeighbors(n_neighbors=min(12, len(words) - 1), metric="cosine")
        .fit(words)
        .kneighbors(return_distance=False)
    )
    return dict(zip(words.index, words.index.to_numpy()[nearest].tolist(), strict=True))
