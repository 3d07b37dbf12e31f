"""Whether a model can read a text at all."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from comity.compiled.arrays import Arrays
from comity.compiled.jit import kernel
from comity.compiled.keys import find, find_all, new_table
from comity.text.corpus import Corpus
from comity.text.scanner import KIND, UNSPACED
from comity.text.tokens import Tokens

# Weights are log odds, in tenths, that a word comes from the model's language.
UNREADABLE = -35
"""A text is unreadable when its words' weights sum to this or less."""
_SURE, _SAMPLES = 60, 8


class Lexicon:
    """A weight for each known word, and one for unknown words of each kind (Latin, other, unspaced)."""

    def __init__(self, keys: NDArray, weights: NDArray, unknown: Iterable[int], code: str | None = None) -> None:
        self.code, self.keys, self.weights = code, keys, weights.astype(np.int8)
        self.unknown = np.array(list(unknown), np.int8)
        self._table = new_table(keys)

    @classmethod
    def learn(cls, corpus: Corpus, english: "Lexicon") -> "Lexicon":
        """The language of some training texts: `english` if they are, else whatever their words show."""
        counts, kinds, keys = corpus.word_counts(), corpus.words.kinds, corpus.words.keys
        if english.share_read(corpus) >= 0.97:
            jargon = keys[(counts >= 3) & (kinds <= UNSPACED) & (find_all(english._table, keys) < 0)]
            weights = np.append(english.weights, np.full(len(jargon), 10))
            return cls(np.append(english.keys, jargon), weights, english.unknown, english.code)
        unknown = []
        for kind in range(UNSPACED + 1):
            seen = counts[kinds == kind]
            is_in_use = seen.sum() > 0.005 * counts.sum()
            # The share of words seen once estimates how often an unknown word is native (Good-Turing).
            unknown.append(round(-10 * (1 - (seen == 1).sum() / seen.sum()) ** 2) if is_in_use else UNREADABLE)
        known = (counts > 0) & (kinds <= UNSPACED)
        return cls(keys[known], np.where(counts[known] > 2, 15, 0), unknown)

    def share_read(self, corpus: Corpus) -> float:
        sample = corpus.take(np.arange(0, len(corpus), len(corpus) // 5000 + 1))
        return float(self._judge(sample.rows, sample.words.keys[sample.ids], sample.words.marks[sample.ids]).mean())

    def judge(self, tokens: Tokens) -> NDArray:
        return self._judge(tokens.rows, tokens.words.keys, tokens.words.marks)

    def _judge(self, rows: NDArray, keys: NDArray, marks: NDArray) -> NDArray:
        judged = np.empty(len(rows) - 1, np.bool_)
        _weigh(rows, keys, marks, self._table, self.weights, self.unknown, judged)
        return judged

    def arrays(self) -> dict[str, NDArray]:
        return {"language.keys": self.keys, "language.weights": self.weights, "language.unknown": self.unknown}

    @classmethod
    def restore(cls, code: str | None, arrays: Arrays) -> "Lexicon":
        keys = arrays.get("language.keys", np.uint64, None)
        weights = arrays.get("language.weights", np.int8, len(keys))
        return cls(keys, weights, arrays.get("language.unknown", np.int8, UNSPACED + 1), code)


@kernel
def _weigh(
    rows: NDArray, keys: NDArray, marks: NDArray, table: NDArray, weights: NDArray, unknown: NDArray, judged: NDArray
) -> None:
    for row in range(judged.size):
        # A few words from all over the text settle most cases; otherwise every word counts.
        step = (rows[row + 1] - rows[row]) // _SAMPLES + 1
        while True:
            total = 0
            for token in range(rows[row], rows[row + 1], step):
                if marks[token, KIND] <= UNSPACED:
                    word = find(table, keys[token])
                    total += weights[word] if word >= 0 else unknown[marks[token, KIND]]
            if step == 1 or total >= _SURE:
                break
            step = 1
        judged[row] = total > UNREADABLE
