"""Explanations: each word's weight, and the ranges of the original text to blame."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple

from numpy.typing import NDArray

from comity.compiled.garbage import collector_paused

_SPANS_AT_ONCE = 4096
"""Other threads wait while so many are made."""


class Span(NamedTuple):
    """`text[start:end]` of the original string. A positive weight speaks for the label."""

    start: int
    end: int
    weight: float


def spans_of(starts: NDArray, ends: NDArray, weights: NDArray) -> list[Span]:
    """A long text has millions, so no list is made on the way and no Python code runs for each."""
    spans: list[Span] = []
    made = map(tuple.__new__, repeat(Span), zip(starts.data, ends.data, weights.data, strict=True))
    with collector_paused():
        while len(spans) < len(starts):
            spans += islice(made, _SPANS_AT_ONCE)
    return spans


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
        return redacted(self.text, self.spans, mask)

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


def redacted(text: str, spans: Iterable[Span], mask: str = "*") -> str:
    parts, done = list[str](), 0  # not by `pieces`, which would take three times as long over a file
    for start, end, _ in spans:
        parts += text[done:start], mask * (end - start)
        done = end
    return "".join(parts) + text[done:]
