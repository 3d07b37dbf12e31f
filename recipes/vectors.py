"""Pretrained word vectors for the network to start from, so that rare words resemble their common kin."""

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.decomposition import PCA

from comity.model.scorers.transformer import TransformerScorer, by_length
from comity.text.corpus import Corpus
from comity.text.tokens import Tokeniser
from recipes.teacher import readable

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DIMENSIONS = 96


def word_vectors(texts: list[str], vocabulary: list[str]) -> pd.DataFrame:
    """A row for each word that the texts use twice or the vocabulary lists: principal components, largest first."""
    corpus = Corpus.of([*texts, *vocabulary, *vocabulary], Tokeniser())
    counts = corpus.word_counts()
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= 2)]
    words = corpus.words.take(order).to_list()
    splitter = transformers.AutoTokenizer.from_pretrained(ENCODER).backend_tokenizer
    scorer = TransformerScorer(transformers.AutoModel.from_pretrained(ENCODER), splitter, 1, 64, [])
    windows = scorer.windows([readable(word) for word in words])
    firsts, vectors = windows.rows[:-1], np.empty((len(words), scorer.network.head.in_features), np.float32)
    sizes = windows.sizes[firsts]
    with torch.inference_mode(), torch.autocast(scorer.device, torch.bfloat16):
        for batch in by_length(np.argsort(sizes), sizes, 2048):
            vectors[batch] = scorer.embed(windows, firsts[batch]).cpu().numpy()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    reduced = PCA(DIMENSIONS, random_state=0).fit(vectors[:30_000]).transform(vectors)
    return pd.DataFrame(reduced / reduced.std(), index=words).rename(columns=str).astype(np.float32)
