"""The word weights by which the bundled model tells its languages from each other, and from any other."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comity.model.identifier import ENDINGS, Identifier, fill_ending_keys
from comity.text.tokens import Spellings
from recipes.english import is_english_enough

_PER_NAT, _STEP = 5, 3
_RARE_WORD, _RARE_ENDING = 4e-7, 2e-5
_BORROWED = 0.01
"""The share of English words in any language."""
_HANDICAP = 3
"""Of the unread languages, which compete as one and so get the best of many chances at each word."""
_LEAD, _LATIN_ENDING_LEAD, _LEAD_OVER_ENGLISH, _RUDE_LEAD = 45, 18, 9, 81
"""How far one word can put a language ahead. A rude one is enough to be read apart from the sentence around it."""
_UNREAD_LEAD = 54
"""Enough to leave a text of one word unjudged, but not a text that is signed with it."""
_SURE = 18
_UNKNOWN = (-6, -_UNREAD_LEAD, -40)
_SCRIPTS = (0xCE, 0xD0, 0xD4, 0xD8, 0xE0, 0xE1)
"""Where Greek, Cyrillic, Armenian, Arabic, the scripts of India, and the rest begin in UTF-8."""
_WORDS = 620_000


def identifier(read: Mapping[str, pd.Series], unread: list[pd.Series], rude: set[str]) -> Identifier:
    """From the frequencies of tokens in each language. English is the first that is `read`."""
    languages = [*read.values(), *unread]
    usual = pd.concat([*read.values(), *(own / 3 for own in unread)]).groupby(level=0).max()
    words = usual.index[(usual > _RARE_WORD) | usual.index.isin(rude)]
    spellings, english = Spellings.of(words.tolist()), languages[0].reindex(words, fill_value=0).to_numpy()
    frequencies = np.column_stack([own.reindex(words, fill_value=0).to_numpy(np.float32) for own in languages])
    is_unread = frequencies[:, len(read) :].max(axis=1) > 4 * frequencies[:, : len(read)].max(axis=1)
    is_rude = words.isin(rude) & (((frequencies > _RARE_WORD / 4).sum(axis=1) <= 1) | is_unread) & (spellings.sizes > 4)
    is_alien = _is_alien(spellings, frequencies)
    frequencies[is_alien] = 0
    scores = _scores(frequencies + _BORROWED * english[:, None], _RARE_WORD, len(read))
    scores[:, :-1] -= _UNREAD_LEAD * is_alien[:, : len(read)]
    # "die" and "retard" alone are English, however much commoner they are elsewhere.
    is_english = is_english_enough(english, frequencies[:, 1:].max(axis=1))
    scores[is_english, 0] = np.maximum(scores[is_english, 0], scores[is_english].max(axis=1) - _LEAD_OVER_ENGLISH)
    scores[is_rude, scores[is_rude].argmax(axis=1)] += _RUDE_LEAD
    weights = _weights(scores, np.where(is_rude, _RUDE_LEAD, _LEAD))

    tables = [_endings(spellings, frequencies, length, len(read)) for length in ENDINGS]
    # A word need not be listed if its ending says the same.
    guesses = tables[0].reindex(_ending_keys(spellings, ENDINGS[0]), fill_value=0).to_numpy()
    is_needed = (_winners(guesses) != _winners(weights)) | (_winners(weights) < 0) | is_rude
    priorities = np.where(is_rude, 1, usual[words].to_numpy()) * np.where(is_needed, 1, 0.02)
    kept = np.argsort(-priorities, kind="stable")[: _WORDS - sum(map(len, tables))]
    return Identifier.of(
        np.concatenate([spellings.keys[kept], *(table.index.to_numpy() for table in tables)]),
        np.concatenate([weights[kept], *(table.to_numpy() for table in tables)]),
        np.outer(_UNKNOWN, np.ones(len(read))),
    )


def _is_alien(words: Spellings, frequencies: NDArray) -> NDArray:
    """For each word and language, whether the script rules it out, however rare the word. Any can borrow Latin ones."""
    scripts = np.searchsorted(_SCRIPTS, words.letters[np.cumsum(words.sizes) - words.sizes], side="right")
    shares = pd.DataFrame(frequencies).groupby(scripts).transform("sum").to_numpy() / frequencies.sum(axis=0)
    return (shares < 0.02) & ((scripts > 0) & (words.sizes > 4))[:, None]  # shorter ones are used as signs and faces


def _scores(frequencies: NDArray, rare: float, count: int) -> NDArray:
    """A column for each of the first `count` languages, and one for the best of the rest."""
    scores = _PER_NAT * np.log1p(frequencies / rare)
    return np.column_stack([scores[:, :count], scores[:, count:].max(axis=1) - _HANDICAP])


def _weights(scores: NDArray, leads: NDArray) -> NDArray:
    """Coarse, so that many words share a row."""
    leads = np.where((leads == _LEAD) & (scores.argmax(axis=1) == scores.shape[1] - 1), _UNREAD_LEAD, leads)
    behind = _STEP * np.rint((scores - scores.max(axis=1, keepdims=True)).clip(-leads[:, None]) / _STEP)
    return (behind[:, :-1] - behind[:, -1:]).astype(np.int8)


def _winners(weights: NDArray) -> NDArray:
    """The language that is clearly ahead in each row, or -1."""
    both = np.pad(weights.astype(np.int64), ((0, 0), (0, 1)))
    return np.where(np.diff(np.sort(both)[:, -2:])[:, 0] >= _SURE, both.argmax(axis=1), -1)


def _ending_keys(words: Spellings, length: int) -> NDArray:
    keys = np.empty_like(words.keys)
    fill_ending_keys(words.marks, words.letters, length, keys)
    return keys


def _endings(words: Spellings, frequencies: NDArray, length: int, count: int) -> pd.DataFrame:
    """Weights by key. An unlisted word is rare, so a common one counts no more here than a rare one."""
    keys = _ending_keys(words, length)
    shares = pd.DataFrame(frequencies.clip(0, 3e-6)).groupby(keys).sum()
    shares /= shares.sum()
    is_latin = pd.Series(words.letters[np.cumsum(words.sizes) - 1] < 0x80).groupby(keys).first().to_numpy()
    scores = _scores(shares.to_numpy(), _RARE_ENDING if length > 1 else _RARE_WORD / 100, count)
    weights = _weights(scores * np.where(is_latin, 0.6, 1)[:, None], np.where(is_latin, _LATIN_ENDING_LEAD, _LEAD))
    return pd.DataFrame(weights, shares.index)[(shares.max(axis=1) > 4 * _RARE_ENDING) | (length == 1)]
