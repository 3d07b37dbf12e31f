"""Word vectors in which a word lies near its translations."""

from collections import Counter

import numpy as np
import pandas as pd
import regex
import torch
import transformers
import wordfreq

from comity.model.scorers.transformer import by_length
from recipes.teacher import to_eight_bits

ENCODER = "sentence-transformers/LaBSE"


def words_of(code: str, texts: list[str], most: int) -> list[str]:
    """As they are written. The Korean list has stems without their endings, so the texts' own words come first."""
    seen = Counter(word for text in texts for word in regex.findall(r"\p{Hangul}+", text)).most_common(2 * most // 3)
    listed = [word for word in wordfreq.top_n_list(code, 5 * most // 4) if regex.fullmatch(r"[\p{L}\p{M}']+", word)]
    return list(dict.fromkeys([*dict(seen if code == "ko" else ()), *listed]))[:most]


@torch.inference_mode()
def embedded(words: list[str], encoder: str) -> pd.DataFrame:
    """A row of unit length for each."""
    splitter = transformers.AutoTokenizer.from_pretrained(encoder)
    network = transformers.AutoModel.from_pretrained(encoder)
    to_eight_bits(network)
    ids = splitter(words, truncation=True, max_length=16).input_ids
    sizes, vectors = np.array(list(map(len, ids))), np.empty((len(words), network.config.hidden_size), np.float16)
    for batch in by_length(np.argsort(sizes), sizes, 512):
        inputs = splitter.pad({"input_ids": [ids[row] for row in batch]}, return_tensors="pt")
        vectors[batch] = torch.nn.functional.normalize(network(**inputs).pooler_output).numpy()
    return pd.DataFrame(vectors, index=words).rename(columns=str)
