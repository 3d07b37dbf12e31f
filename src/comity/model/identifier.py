"""Which of a model's languages each passage is in.

The first language's lexicon settles most of its own sentences at no extra cost. Only the rest are weighed against all
the languages, word by word, and cut where Viterbi's search finds a change.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled import lanes
from comity.compiled.arrays import Arrays, aligned, require
from comity.compiled.jit import helper, inlined, kernel
from comity.compiled.keys import combine, find, home, key_of, new_table
from comity.compiled.lanes import FEW_LANES, LANES
from comity.compiled.machine import flat, prefetch
from comity.model.lexicon import UNREADABLE
from comity.text.passages import CONTINUES, FIRST, LANGUAGE, STOP, UNREAD, Passages, add_passage
from comity.text.scanner import KIND, SPELLING, UNSPACED
from comity.text.tokens import Spellings

MAX_LANGUAGES = 32
ENDINGS = (3, 1)
"""A word that is not listed goes by its last three characters, or else its last."""
_WHOLE_THEN_ENDINGS = np.array([0, *ENDINGS])
_SILENT = UNSPACED + 1
"""The row for what is no word. Those before it are for each kind of word with no listed ending."""

# What a choice costs, in a lexicon's weights: a change within a sentence, and a language that is not expected.
_SWITCH_ALONE, _SWITCH, _UNEXPECTED, _UNHINTED = 15, 30, 15, 30
_PLAIN = 20
"""With several languages, the first takes a sentence unopposed only if its lexicon gives it this much."""
_REAL, _EDGE = -55, 20
"""A foreign passage leaves its text unjudged from this weight down, with _EDGE added for each end that is inside a
sentence. One stray word, such as a name, does not."""
_PHRASE = 35
"""A run of words to which the first language's lexicon gives this much is read in it, whatever surrounds them. Every
language borrows English words, so Viterbi's search alone would let a foreign sentence swallow a short insult."""
_NEVER = 2**30
_STATES = MAX_LANGUAGES + 1


class Identified(NamedTuple):
    """`passages` are the sentences, cut again where the language changes.

    For each text, `languages` has the one that most of it is in, or UNREAD; and `is_read`, whether all of it is read.
    """

    passages: Passages
    languages: NDArray
    is_read: NDArray
    found: int = 1
    """A bit for the first language, and for each other that a passage is in."""


@dataclass(frozen=True, eq=False)
class Identifier:
    """`weights` has a column for each language, which says how far a word favours it over any that the model lacks.

    Words share rows, and `table` hashes each to its own. It is stored ready-made, so nothing is built at start-up.
    """

    table: NDArray
    weights: NDArray

    @classmethod
    def of(cls, keys: NDArray, weights: NDArray, unknown: NDArray) -> "Identifier":
        """From a row of weights for each word or ending, and one for each kind of word (Latin, other, unspaced)."""
        rows, numbers = np.unique(weights.astype(np.int8), axis=0, return_inverse=True)
        # A load takes LANES values whatever the width of a row, so spare rows follow the last.
        silent, spare = (np.zeros((count, rows.shape[1])) for count in (1, LANES))
        table = new_table(keys, values=numbers + _SILENT + 1, fill=0.6)
        return cls(table, np.concatenate([unknown, silent, rows, spare]).astype(np.int8))

    def arrays(self) -> dict[str, NDArray]:
        return {"table": self.table, "weights": self.weights}

    @classmethod
    def restore(cls, arrays: Arrays) -> "Identifier":
        table, weights = arrays.get("table", np.uint64, None), arrays.get("weights", np.int8, None, None)
        require(len(table).bit_count() == 1 and not table[:4096].all(), "the table of words has no room")
        require(len(weights) > _SILENT + LANES, "the weights of words are missing")
        return cls(table, weights)

    @cached_property
    def kernel_arguments(self) -> tuple[NDArray, NDArray]:
        return aligned(self.table), aligned(self.weights)

    def __call__(self, sentences: Passages, words: Spellings, first_weights: NDArray, costs: NDArray) -> Identified:
        """`first_weights` are the first language's lexicon's, and are overwritten.

        A sentence gets the same answer wherever it stands, so that its neighbours cannot hide it.
        """
        tokens, texts = len(first_weights), len(sentences.rows) - 1
        table, rows = np.empty((len(sentences.table) + tokens, 4), np.int32), np.empty(texts + 1, np.int64)
        main, is_read = np.empty(texts, np.int8), np.empty(texts, np.bool_)
        scratch = new_scratch(tokens, len(sentences.table))
        found = identify(
            *sentences, *words, first_weights, *self.kernel_arguments, costs, scratch, table, rows, main, is_read
        )
        return Identified(Passages(table[: rows[-1]], rows), main, is_read, found)


ONE_LANGUAGE = Identifier(np.empty(0, np.uint64), np.arange(-128, 128 + LANES).astype(np.int8)[:, None])
"""Goes by the lexicon alone: each of its weights has a row."""


@lru_cache(64)
def entry_costs(count: int, hinted: tuple[int, ...]) -> NDArray:
    """The cost of entering each language, then any other; that of a change; and the weight of a plain sentence."""
    if count == 1:
        return np.array([0, -UNREADABLE, _SWITCH_ALONE, -_NEVER])
    entries = np.full(count, _UNHINTED if hinted else _UNEXPECTED)
    entries[list(hinted or [0])] = 0
    return np.append(entries, [_UNEXPECTED - UNREADABLE, _SWITCH, _NEVER if entries[0] else _PLAIN])


def new_scratch(tokens: int, sentences: int) -> NDArray:
    return np.empty(2 * _STATES + 3 * (tokens + 1) + 2 * sentences, np.int64)


@inlined
def _ending_key(marks: NDArray, letters: NDArray, word: int, length: int) -> int:
    start, end = np.int64(marks[np.uint64(word), SPELLING]), np.int64(marks[np.uint64(word + 1), SPELLING])
    position, left = end, length
    while left and position > start:
        position -= 1
        left -= letters[np.uint64(position)] & 0xC0 != 0x80
    return combine(key_of(letters, position, end), length)


@kernel
def fill_ending_keys(marks: NDArray, letters: NDArray, length: int, keys: NDArray) -> None:
    for word in range(keys.size):
        keys[word] = _ending_key(marks, letters, word, length)


@helper
def _find_rows(
    tokens: NDArray,
    sought: NDArray,
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    words: NDArray,
    weights: NDArray,
    places: NDArray,
) -> None:
    """Where some tokens' rows begin among the weights. All are sought together, so that their fetches overlap."""
    count = tokens.size
    for length in _WHOLE_THEN_ENDINGS:
        for index in range(count):
            token = tokens[index]
            sought[index] = _ending_key(marks, letters, token, length) if length else keys[np.uint64(token)]
            prefetch(words, home(words, sought[index]))
        unlisted = 0
        for index in range(count):
            token, row = np.uint64(tokens[index]), find(words, sought[index])
            places[token] = (row if 0 <= row < len(weights) - LANES else marks[token, KIND]) * weights.shape[1]
            prefetch(weights, places[token])
            tokens[np.uint64(unlisted)], unlisted = token, unlisted + (row < 0)
        count = unlisted


@helper
def _undisputed(cells: NDArray, places: NDArray, costs: NDArray, sums: NDArray) -> int:
    """The language of a whole sentence, if no stretch of it is enough in favour of another; or else UNREAD."""
    count, leader, other_peak = costs.size - 3, 0, 0
    for column in range(0, count, FEW_LANES):
        total = lanes.few_zeros()
        for place in places:
            total = lanes.add_saturating(total, lanes.load_few(cells, place + column))
        lanes.store(sums, column, total)
    most = -_NEVER
    for language in range(count):
        lead = sums[language] - costs[language]
        leader, most = language if lead > most else leader, max(lead, most)
    for column in range(0, count, FEW_LANES):
        run, peak, other_run = lanes.few_zeros(), lanes.few_zeros(), 0
        for place in places:
            own, rivals = np.int64(cells[np.uint64(place + leader)]), lanes.load_few(cells, place + column)
            run = lanes.maximum(lanes.add_saturating(lanes.add_saturating(run, rivals), -own), 0)
            peak, other_run = lanes.maximum(peak, run), max(other_run - own, 0)
            other_peak = max(other_peak, other_run)
        lanes.store(sums, column, peak)
    is_disputed = other_peak > costs[count] - costs[leader]
    for language in range(count):
        is_disputed |= sums[language] > costs[count + 1] + costs[language] - costs[leader]
    return UNREAD if is_disputed else leader


@helper
def _search(
    cells: NDArray, places: NDArray, costs: NDArray, first: int, stop: int, best: NDArray, trail: NDArray
) -> None:
    """Viterbi's. It leaves each token's language in `trail[2 * token]`."""
    leader, other = 0, costs.size - 3
    for state in range(other + 1):
        best[state] = -costs[state]
    for token in range(first, stop):
        # For each token, the best state before it, and a bit for each state that is better reached from there.
        source, switched = best[leader] - costs[other + 1] if token > first else -_NEVER, 0
        for state in range(other + 1):
            switched |= np.int64(source - costs[state] > best[state]) << state
            best[state] = max(best[state], source - costs[state])
            best[state] += cells[places[token] + state] if state < other else 0
        trail[2 * token], trail[2 * token + 1], leader = leader, switched, other
        for state in range(other):
            leader = state if best[state] > best[leader] else leader

    for token in range(stop - 1, first - 1, -1):
        before = trail[2 * token] if trail[2 * token + 1] >> leader & 1 else leader
        trail[2 * token], leader = UNREAD if leader == other else leader, before


@helper
def _claim_phrases(weights: NDArray, first: int, stop: int, trail: NDArray) -> None:
    """Give the first language each run of tokens with nothing against it, and enough in its favour."""
    start, total = first, 0
    for token in range(first, stop + 1):
        if token < stop and weights[token] >= 0:
            total += weights[token]
            continue
        for own in range(start, token if total >= _PHRASE else start):
            trail[2 * own] = 0
        start, total = token + 1, 0


@helper
def _cut(sentence: NDArray, trail: NDArray, table: NDArray, count: int) -> int:
    """Add a sentence's stretches of one language to the table."""
    start, stop, continues = np.int64(sentence[FIRST]), np.int64(sentence[STOP]), np.int64(sentence[CONTINUES])
    for token in range(start + 1, stop + 1):
        if token == stop or trail[2 * token] != trail[2 * start]:
            count, start, continues = add_passage(table, count, start, token, continues, trail[2 * start]), token, 1
    return count


@helper
def _reweigh(cells: NDArray, places: NDArray, languages: int, passage: NDArray, weights: NDArray) -> None:
    """Give a passage's tokens the weights of its language; if it is unread, of the language that comes nearest."""
    nearest, most = np.int64(passage[LANGUAGE]), -_NEVER
    for language in range(languages if nearest == UNREAD else 0):
        total = 0
        for place in places[passage[FIRST] : passage[STOP]]:
            total += cells[place + language]
        nearest, most = (language, total) if total > most else (nearest, most)
    for token in range(np.uint64(passage[FIRST]), np.uint64(passage[STOP])):
        weights[token] = cells[np.uint64(places[token] + nearest)]


@inlined
def _weigh(weights: NDArray, first: int, stop: int) -> tuple[int, int]:
    """The sum of some tokens' weights, and that of the negative ones alone."""
    total = favour = 0
    while first < stop and first + LANES <= weights.size:
        own, count = lanes.load(weights, first), min(stop - first, LANES)
        total, favour = (
            total + lanes.sum_of_first(own, count),
            favour + lanes.sum_of_first(lanes.maximum(own, 0), count),
        )
        first += LANES
    while first < stop:
        weight = weights[np.uint64(first)]
        total, favour, first = total + weight, favour + max(weight, 0), first + 1
    return total, total - favour


@helper
def _sum_up(passages: NDArray, weights: NDArray, sizes: NDArray) -> tuple[int, bool]:
    """A text's main language, and whether all of it is read."""
    for language in range(sizes.size):
        sizes[language] = 0
    total, unread, main, is_read = 0, 0, UNREAD, True
    for index, passage in enumerate(passages):
        weight, language = _weigh(weights, np.int64(passage[FIRST]), np.int64(passage[STOP]))[0], passage[LANGUAGE]
        total, unread = total + weight, min(unread, 0) * passage[CONTINUES]
        if language != UNREAD:
            sizes[language] += passage[STOP] - passage[FIRST]
            main = language if main == UNREAD or sizes[language] > sizes[main] else main
        else:
            edges = passage[CONTINUES] + (passages[index + 1, CONTINUES] if index + 1 < len(passages) else 0)
            unread += weight + _EDGE * edges
            is_read &= unread > _REAL
    return main, is_read and total > UNREADABLE and main != UNREAD


@kernel
def identify(
    sentences: NDArray,
    sentence_rows: NDArray,
    marks: NDArray,
    keys: NDArray,
    letters: NDArray,
    weights: NDArray,
    words: NDArray,
    word_weights: NDArray,
    costs: NDArray,
    scratch: NDArray,
    table: NDArray,
    rows: NDArray,
    main: NDArray,
    is_read: NDArray,
) -> int:
    room, languages, cells = keys.size + 1, word_weights.shape[1], flat(word_weights, np.int8)
    states, rest = scratch[: 2 * _STATES], scratch[2 * _STATES :]
    places, trail, sums = rest[:room], rest[room : 3 * room], rest[3 * room :]

    def is_plain(total: int, against: int) -> bool:
        """Whether too little speaks against the first language for any part of some tokens to be in another."""
        return (against > UNREADABLE) & (total >= costs[languages + 2])

    doubtful = 0
    for index in range(len(sentences)):
        first, stop = np.int64(sentences[index, FIRST]), np.int64(sentences[index, STOP])
        total, against = sums[2 * index], sums[2 * index + 1] = _weigh(weights, first, stop)
        for token in range(np.uint64(first), np.uint64(first if is_plain(total, against) else stop)):
            places[token] = _SILENT * languages if words.size else weights[token] + 128
            is_new = token == first or keys[token] != keys[token - np.uint64(1)]  # "die die die" is not German
            trail[np.uint64(doubtful)], doubtful = token, doubtful + (is_new & (marks[token, KIND] <= UNSPACED))
    if words.size:
        _find_rows(trail[:doubtful], flat(trail[room:], np.uint64), marks, keys, letters, words, word_weights, places)

    count = rows[0] = 0
    found = 1
    for row in range(main.size):
        is_doubtful, text_total, text_against = False, 0, 0
        for index in range(sentence_rows[row], sentence_rows[row + 1]):
            sentence, total, against = sentences[index], sums[2 * index], sums[2 * index + 1]
            first, stop, continues = np.int64(sentence[FIRST]), np.int64(sentence[STOP]), np.int64(sentence[CONTINUES])
            text_total, text_against = text_total + total, text_against + against
            if is_plain(total, against):
                count = add_passage(table, count, first, stop, continues, 0)
                continue
            added, language = count, _undisputed(cells, places[first:stop], costs, flat(states, np.int16))
            may_hold_phrase = language != 0 and costs[0] == 0 and total - against >= _PHRASE
            if first < stop and (language == UNREAD or may_hold_phrase):
                _search(cells, places, costs, first, stop, states, trail)
                _claim_phrases(weights, first, stop if may_hold_phrase else first, trail)
                count = _cut(sentence, trail, table, count)
            else:
                count = add_passage(table, count, first, stop, continues, language)
            for passage in table[added:count]:
                _reweigh(cells, places, languages, passage, weights)
                found, is_doubtful = found | 1 << max(int(passage[LANGUAGE]), 0), True
        rows[row + 1], main[row], is_read[row] = count, 0, True
        if is_doubtful or not is_plain(text_total, text_against):
            main[row], is_read[row] = _sum_up(table[rows[row] : count], weights, states[:languages])
    return found
