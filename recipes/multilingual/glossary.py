"""Putting English texts into another language word by word. It reads badly, but keeps the labels."""

import itertools

import numpy as np
import pandas as pd
import torch

from comity.text.corpus import Corpus
from comity.text.joining import joined
from comity.text.scanner import UNSPACED
from comity.text.tokens import Spellings, Tokeniser

_CANDIDATES, _LEAST_LIKENESS = 4, 0.5
_ROWS_AT_ONCE = 4000


def translations(english: pd.DataFrame, foreign: pd.DataFrame) -> pd.DataFrame:
    """Pairs of an `english` and a `foreign` word whose meanings are near, with their `likeness`."""
    left, right = (_centred(meanings) for meanings in (english, foreign))
    forward, backward = _nearest(left, right), _nearest(right, left)
    pairs = pd.concat(
        [forward.set_axis(["e", "f", "likeness"], axis=1), backward.set_axis(["f", "e", "likeness"], axis=1)]
    )
    pairs = pairs[pairs.likeness > _LEAST_LIKENESS].drop_duplicates(["e", "f"])
    return pd.DataFrame(
        {"english": english.index[pairs.e], "foreign": foreign.index[pairs.f], "likeness": pairs.likeness.to_numpy()}
    )


def _centred(meanings: pd.DataFrame) -> torch.Tensor:
    """A language's mean says only which language it is."""
    vectors = torch.tensor(meanings.to_numpy(np.float32))
    return torch.nn.functional.normalize(vectors - vectors.mean(0)).bfloat16()


def _nearest(queries: torch.Tensor, targets: torch.Tensor) -> pd.DataFrame:
    found = [(part @ targets.T).topk(_CANDIDATES) for part in queries.split(_ROWS_AT_ONCE)]
    likeness, places = (torch.cat(column).flatten() for column in zip(*found, strict=True))
    owners = np.arange(len(queries)).repeat(_CANDIDATES)
    return pd.DataFrame({"query": owners, "target": places.numpy(), "likeness": likeness.float().numpy()})


def aligned(parallel: pd.DataFrame, vocabulary: list[str]) -> pd.DataFrame:
    """The `chance` of each pair by IBM's first model, with its English word's `count`. It knows the commonest words."""
    sides = []
    for name, texts in (("english", parallel.en), ("foreign", parallel.text)):
        corpus = joined(Corpus.of(texts, Tokeniser()), Spellings.of(vocabulary))
        sentences, words = np.arange(len(corpus)).repeat(np.diff(corpus.rows)), np.array(corpus.words.to_list(), object)
        side = pd.DataFrame({"sentence": sentences, name: words[corpus.ids]})
        sides.append(side[corpus.words.kinds[corpus.ids] <= UNSPACED].drop_duplicates())
    links = sides[0].merge(sides[1].reset_index(names="token"))
    pair, word = links.groupby(["english", "foreign"], sort=False).ngroup(), pd.factorize(links.english)[0]
    chance = np.ones(len(links))
    for _ in range(6):
        share = chance / np.bincount(links.token, chance)[links.token]
        chance = np.bincount(pair, share)[pair] / np.bincount(word, share)[word]
    pairs = links.assign(chance=chance, count=links.english.map(sides[0].english.value_counts()))
    pairs = pairs[(pairs.chance > 0.04) & (pairs["count"] >= 10) & (pair.map(pair.value_counts()) >= 3)]
    return pairs.drop_duplicates(["english", "foreign"])[["english", "foreign", "chance", "count"]]


def glossary(near: pd.DataFrame, common: pd.DataFrame, listed: pd.DataFrame, frequencies: pd.Series) -> pd.DataFrame:
    """From `translations`, from `aligned` and from the seeds' lists, each of which overrules the one before."""
    behind_foreign, behind_english = (
        near.groupby(side).likeness.transform("max") - near.likeness for side in ("foreign", "english")
    )
    # A rare form gets more than its share, or it would not be learnt. An English word is its own nearest.
    usual = near.foreign.map(frequencies).fillna(1e-7) ** 0.6 * np.where(near.english == near.foreign, 0.1, 1)
    weights = np.exp(-behind_foreign / 0.04 - behind_english / 0.15) * usual
    says = [
        (near, weights, 1.0),
        (common, common.chance, common["count"] / 20),
        (listed.rename(columns={"text": "foreign"}), 1 / (2 + listed.place), 8.0),
    ]
    return pd.concat(
        pairs[["english", "foreign"]].assign(chance=say * own / own.groupby(pairs.english).transform("sum"))
        for pairs, own, say in says
    ).reset_index(drop=True)


def glossed(texts: list[str], glossary: pd.DataFrame, random: np.random.Generator) -> list[str]:
    """`glossary` has a `chance` for each pair. A word that it lacks is left out."""
    corpus = Corpus.of(texts, Tokeniser())
    words = pd.Index(corpus.words.to_list(), dtype=object)
    glossary = glossary.assign(number=words.get_indexer(glossary.english)).query("number >= 0").sort_values("number")
    own = np.where(corpus.words.kinds > UNSPACED, words, "")
    # One ascending scale holds every word's lottery: the word's number, plus its chances so far.
    shares = glossary.chance / glossary.groupby("number").chance.transform("sum")
    scale = (glossary.number + shares.groupby(glossary.number).cumsum()).to_numpy()
    drawn = scale.searchsorted(corpus.ids + random.uniform(1e-6, 1 - 1e-6, len(corpus.ids))).clip(max=len(scale) - 1)
    is_listed = glossary.number.to_numpy()[drawn] == corpus.ids
    tokens = np.where(is_listed, glossary.foreign.to_numpy(object)[drawn], own[corpus.ids])
    # Other languages order their words otherwise, so neighbours now and then change places.
    is_word = corpus.words.kinds[corpus.ids] <= UNSPACED
    may_swap = is_word[:-1] & is_word[1:] & (random.random(len(tokens) - 1) < 0.12)
    may_swap[corpus.rows[(corpus.rows > 0) & (corpus.rows < len(tokens))] - 1] = False
    swapped = np.flatnonzero(may_swap & ~np.append(False, may_swap[:-1]))
    tokens[swapped], tokens[swapped + 1] = tokens[swapped + 1], tokens[swapped]
    listed, bounds = tokens.tolist(), corpus.rows.tolist()
    return [" ".join(listed[first:stop]) for first, stop in itertools.pairwise(bounds)]
