"""A model's languages, and which of them each passage is in."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import helper, kernel
from comity.model.calibration import Calibration
from comity.model.decision import Decision
from comity.model.lexicon import UNREADABLE, Lexicon, WordIndex
from comity.model.scorers.base import Scorer
from comity.text.passages import CONTINUES, FIRST, LANGUAGE, STOP, UNREAD, Passages, add_passage

_SWITCH = 15
"""What it costs, in a lexicon's weights, to change language in the middle of a sentence."""
_REAL, _EDGE = -55, 20
"""A foreign passage leaves its text unjudged from this weight down, with _EDGE added for each end that is inside a
sentence. One stray word, such as a name, does not."""
MAX_LANGUAGES = 62


@dataclass(frozen=True, kw_only=True, eq=False)
class Language:
    """How a model reads one language. Several may share a scorer. `code` is of ISO 639-1, if it is known."""

    code: str | None
    lexicon: Lexicon
    scorer: Scorer
    calibration: Calibration
    decision: Decision

    @cached_property
    def index(self) -> WordIndex:
        return WordIndex(self.lexicon, self.scorer.word_keys)

    def deciding(self, decision: Decision) -> "Language":
        """With other thresholds, and the same index if that has been built."""
        changed = copy(self)
        object.__setattr__(changed, "decision", decision)
        return changed


class Identified(NamedTuple):
    """`passages` are the sentences, cut again where the language changes.

    For each text, `languages` has the one that most of it is in, or UNREAD; and `is_read`, whether all of it is read.
    """

    passages: Passages
    languages: NDArray
    is_read: NDArray


def identify(sentences: Passages, weights: NDArray) -> Identified:
    """`weights` has a row for each language and a column for each token.

    A sentence gets the same answer wherever it stands, so that its neighbours cannot hide it.
    """
    (languages, tokens), texts = weights.shape, len(sentences.rows) - 1
    table, rows = np.empty((len(sentences.table) + tokens, 4), np.int32), np.empty(texts + 1, np.int64)
    main, is_read = np.empty(texts, np.int8), np.empty(texts, np.bool_)
    against, scratch = np.empty(tokens + 1, np.int32), np.empty(2 * (languages + 1 + tokens), np.int64)
    count = _identify(*sentences, weights, against, scratch, table, rows, main, is_read)
    return Identified(Passages(table[:count], rows), main, is_read)


@helper
def _segment(weights: NDArray, sentence: NDArray, scratch: NDArray, table: NDArray, count: int) -> int:
    """Append a sentence's stretches of one language, as Viterbi's search finds them. Return the new count."""
    first, stop, other = np.int64(sentence[FIRST]), np.int64(sentence[STOP]), len(weights)
    best, trail = scratch[: other + 1], scratch[2 * (other + 1) :]

    def entry(state: int) -> int:
        return UNREADABLE if state == other else 0

    for state in range(other + 1):
        best[state] = entry(state)
    leader = 0
    for token in range(first, stop):
        # For each token, the best state before it, and a bit for each state that is better reached from there.
        source, switched = best[leader] - _SWITCH, 0
        for state in range(other + 1):
            switched |= np.int64(source + entry(state) > best[state]) << state
            best[state] = max(best[state], source + entry(state)) + (weights[state, token] if state < other else 0)
        trail[2 * token], trail[2 * token + 1], leader = leader, switched, other
        for state in range(other):
            leader = state if best[state] > best[leader] else leader

    added = count
    for token in range(stop - 1, first - 1, -1):
        if token > first and trail[2 * token + 1] >> leader & 1:
            count = add_passage(table, count, token, stop, 1, UNREAD if leader == other else leader)
            stop, leader = token, trail[2 * token]
    count = add_passage(table, count, first, stop, sentence[CONTINUES], UNREAD if leader == other else leader)
    for offset in range((count - added) // 2):
        early, late = table[added + offset], table[count - 1 - offset]
        for column in range(early.size):
            early[column], late[column] = late[column], early[column]
    return count


@kernel
def _identify(
    sentences: NDArray,
    sentence_rows: NDArray,
    weights: NDArray,
    against: NDArray,
    scratch: NDArray,
    table: NDArray,
    rows: NDArray,
    main: NDArray,
    is_read: NDArray,
) -> int:
    count = rows[0] = against[0] = doubt = 0
    for token, first_weight in enumerate(weights[0]):
        doubt += min(first_weight, 0)
        against[np.uint64(token + 1)] = doubt

    def is_plain(first: int, stop: int) -> bool:
        """Whether too little speaks against the only language for any part of these tokens to be foreign."""
        return len(weights) == 1 and against[np.uint32(stop)] - against[np.uint32(first)] > UNREADABLE

    sizes = scratch[len(weights) + 1 : 2 * len(weights) + 1]
    for row in range(main.size):
        own = sentences[sentence_rows[row] : sentence_rows[row + 1]]
        for sentence in own:
            if is_plain(sentence[FIRST], sentence[STOP]):
                count = add_passage(table, count, sentence[FIRST], sentence[STOP], sentence[CONTINUES], 0)
            else:
                count = _segment(weights, sentence, scratch, table, count)
        rows[row + 1], main[row], is_read[row] = count, 0, True
        if is_plain(own[0, FIRST], own[-1, STOP]):
            continue

        for language in range(sizes.size):
            sizes[language] = 0
        total, main[row] = 0, UNREAD
        for index in range(rows[row], count):
            first, stop, language = table[index, FIRST], table[index, STOP], table[index, LANGUAGE]
            weight = 0
            for own_weight in weights[max(language, 0), first:stop]:
                weight += own_weight
            total += weight
            if language != UNREAD:
                sizes[language] += stop - first
                main[row] = language if main[row] == UNREAD or sizes[language] > sizes[main[row]] else main[row]
            else:
                edges = table[index, CONTINUES] + (table[index + 1, CONTINUES] if index + 1 < count else 0)
                is_read[row] &= weight + _EDGE * edges > _REAL
        is_read[row] &= total > UNREADABLE and main[row] != UNREAD
    return count
