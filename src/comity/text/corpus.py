"""Training texts, tokenised once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import Numbering
from comity.text.packing import TextColumn
from comity.text.tokens import Spellings, Tokeniser, ranges


@dataclass(frozen=True)
class Corpus:
    """Text i is the words numbered `ids[rows[i]:rows[i + 1]]`."""

    words: Spellings
    ids: NDArray
    rows: NDArray

    @classmethod
    def of(cls, texts: Any, tokeniser: Tokeniser) -> "Corpus":
        column, numbering = TextColumn(texts), Numbering()
        words, ids, lengths = [], [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
        for chunk in column.chunks:
            for tokens in map(tokeniser, column.pack(chunk)):
                numbers, fresh = numbering.add(tokens.words.keys)
                words.append(tokens.words.take(fresh))
                ids.append(numbers)
                lengths.append(np.diff(tokens.rows))
        return cls(Spellings.concatenate(words), np.concatenate(ids), np.cumsum(np.concatenate(lengths)))

    def __len__(self) -> int:
        return len(self.rows) - 1

    def take(self, rows: NDArray) -> "Corpus":
        positions, bounds = ranges(self.rows[rows], self.rows[rows + 1])
        return Corpus(self.words, self.ids[positions], bounds)

    def word_counts(self) -> NDArray:
        return np.bincount(self.ids, minlength=len(self.words.keys))
