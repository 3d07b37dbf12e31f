"""Explanations: each word's weight, and the ranges of the original text to blame."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from comity.text.packing import character_offsets
from comity.text.scanner import PUNCTUATION
from comity.text.tokens import Tokens

BLAME_SHARE = 0.5
"""A word is blamed if it weighs at least this share of the heaviest."""
FAINTEST_SCORE = 0.05
"""Below this, no word is blamed even for a label that was asked about."""
_MAX_GAP = 3


class Span(NamedTuple):
    """`text[start:end]` of the original string. A positive weight speaks for the label."""

    start: int
    end: int
    weight: float


@dataclass(frozen=True)
class Explanation:
    """Why a text got its score for `label`.

    For linear and tree models, `base` and the words' weights add up to `margin`.
    """

    text: str
    label: str
    words: list[Span]
    spans: list[Span]
    margin: float
    base: float

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """The whole text in order, each piece with whether it is blamed."""
        return pieces(self.text, self.spans)

    def redacted(self, mask: str = "*") -> str:
        return "".join(mask * len(piece) if blamed else piece for piece, blamed in self.pieces())

    def _repr_html_(self) -> str:
        body = "".join(
            f"<mark>{html.escape(piece)}</mark>" if blamed else html.escape(piece) for piece, blamed in self.pieces()
        )
        return f'<p style="white-space:pre-wrap"><b>{html.escape(self.label)}</b>: {body}</p>'


def pieces(text: str, spans: Iterable[Sequence[Any]]) -> Iterator[tuple[str, bool]]:
    done = 0
    for start, end, *_ in spans:
        yield text[done:start], False
        yield text[start:end], True
        done = end
    yield text[done:], False


def blame_heaviest(tokens: Tokens, weights: NDArray, blamed: NDArray) -> None:
    weights = weights * (tokens.words.kinds < PUNCTUATION)
    blamed |= weights >= max(BLAME_SHARE * weights.max(initial=0), 1e-12)


def locate(text: str, tokens: Tokens, weights: NDArray, blamed: NDArray) -> tuple[list[Span], list[Span]]:
    """Every token as a span of the text, and the blamed ones with neighbours merged."""
    starts, ends = character_offsets(text, tokens.byte_ranges).T.tolist()
    words = list(map(Span, starts, ends, weights.tolist()))
    spans: list[Span] = []
    for index in blamed.nonzero()[0].tolist():
        word = words[index]
        if spans and blamed[index - 1] and word.start - spans[-1].end <= _MAX_GAP:
            spans[-1] = Span(spans[-1].start, word.end, spans[-1].weight + word.weight)
        else:
            spans.append(word)
    return words, spans
