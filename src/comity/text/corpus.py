"""Training texts, tokenised once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comity.compiled.keys import Numbering
from comity.text.packing import TextColumn
from comity.text.passages import Passages, sentences
from comity.text.tokens import Spellings, Tokeniser, ranges


@dataclass(frozen=True)
class Corpus:
    """Text i is the words numbered `ids[rows[i]:rows[i + 1]]`. Its `passages`, if kept, are ranges of `ids`."""

    words: Spellings
    ids: NDArray
    rows: NDArray
    passages: Passages | None = None

    @classmethod
    def of(cls, texts: Any, tokeniser: Tokeniser, *, by_passage: bool = False) -> "Corpus":
        column, numbering = TextColumn(texts), Numbering()
        words, ids, rows = [], [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
        passages = [Passages.whole(rows[0])]
        for chunk in column.chunks:
            for tokens in map(tokeniser, column.pack(chunk)):
                numbers, fresh = numbering.add(tokens.words.keys)
                words.append(tokens.words.take(fresh))
                ids.append(numbers)
                if by_passage:
                    table, bounds = sentences(tokens).windowed()
                    table = table + np.array([rows[-1][-1], rows[-1][-1], 0, 0], np.int32)
                    passages.append(Passages(table, bounds[1:] + passages[-1].rows[-1]))
                rows.append(tokens.rows[1:] + rows[-1][-1])
        joined = Passages(*map(np.concatenate, zip(*passages, strict=True))) if by_passage else None
        return cls(Spellings.concatenate(words), np.concatenate(ids), np.concatenate(rows), joined)

    def __len__(self) -> int:
        return len(self.rows) - 1

    def take(self, rows: NDArray) -> "Corpus":
        positions, bounds = ranges(self.rows[rows], self.rows[rows + 1])
        passages = self.passages and self.passages.take(rows, bounds[:-1] - self.rows[rows])
        return Corpus(self.words, self.ids[positions], bounds, passages)

    def word_counts(self) -> NDArray:
        return np.bincount(self.ids, minlength=len(self.words.keys))
