"""The pipeline's kernels, called one after another by compiled code, for the usual model under the usual rules.

It gives each text's scores, choice and language, and keeps nothing else. So its buffers are small enough to stay in
the processor's cache and to be used again, and one text costs one call. A test holds it to `Pipeline.read`.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comity.compiled.jit import call, kernel
from comity.compiled.pinned import Pinned, entry, row_of
from comity.model.calibration import calibrate
from comity.model.decision import choose, take_worst
from comity.model.identifier import Identifier, identify, new_scratch
from comity.model.languages import Language
from comity.model.lexicon import look_up
from comity.model.scorers.network import NetworkScorer
from comity.model.scorers.network_kernels import IN_ORDER, score
from comity.text.characters import unicode_table
from comity.text.joining import Vocabulary, number_passages
from comity.text.packing import Packed
from comity.text.passages import LANGUAGE, cut, window
from comity.text.plain import REACH
from comity.text.scanner import scan
from comity.text.tokens import TOKENISER_VERSION, Tokeniser, token_buffers

LONGEST_TEXT = 2**16
"""In bytes."""
_MOST_TEXTS = 1024
_ROOM = LONGEST_TEXT + _MOST_TEXTS + REACH
"""No group has more tokens, breaks or passages."""
_TOO_LONG = -1


class Results(NamedTuple):
    """A row for each text. One that is not all read has yet to lose its scores."""

    scores: NDArray
    choices: NDArray
    languages: NDArray
    is_read: NDArray

    @classmethod
    def empty(cls, texts: int, columns: int) -> "Results":
        scores = np.empty((texts, columns), np.float32)
        return cls(scores, np.empty(texts, np.int64), np.empty(texts, np.int8), np.empty(texts, np.bool_))


class _Desk:
    """The buffers of one call at a time, with a place for a single text and its results."""

    def __init__(self, outputs: int, columns: int, scratch: int) -> None:
        def passages() -> tuple[NDArray, NDArray]:
            return np.empty((_ROOM, 4), np.int32), np.empty(_MOST_TEXTS + 1, np.int64)

        words = np.empty(_ROOM, np.int32), np.empty(_ROOM, np.int8)
        scratches = new_scratch(_ROOM, _ROOM), np.empty(scratch, np.int32)
        decided = np.empty((_ROOM, outputs), np.float32), *Results.empty(_ROOM, columns)[:2]
        self.buffers = Pinned(
            (token_buffers(_MOST_TEXTS, _ROOM), words, passages(), passages(), passages(), scratches, decided)
        )
        self.text, offsets = memoryview(bytearray(_ROOM)), np.zeros(2, np.int64)
        results = Results.empty(1, columns)
        self.job = Pinned((np.frombuffer(self.text.toreadonly(), np.uint8), offsets, results))
        # Python reads and writes these faster than it does arrays.
        self.offsets, self.scores = offsets.data, results.scores[0].data
        self.choices, self.languages, self.is_read = (column.data for column in results[1:])


_IDLE: dict[tuple[int, int, int], list[_Desk]] = defaultdict(list)
"""Shared by models of the same sizes, since a server makes one for each request's thresholds."""


class Chain:
    """Every scorer must be a network. `costs` are the identifier's."""

    def __init__(
        self, tokeniser: Tokeniser, languages: Sequence[Language], identifier: Identifier, costs: NDArray
    ) -> None:
        first, self._languages = languages[0], languages
        self._sizes = first.scorer.outputs, first.calibration.columns, max(_network(own).scratch for own in languages)
        self._idle = _IDLE[self._sizes]
        identifying = *identifier.kernel_arguments, costs
        steps = tokeniser.kernel_arguments, unicode_table(TOKENISER_VERSION), first.index.kernel_arguments, identifying
        self._steps = Pinned((*steps, first.decision.worst_by))
        # The first language's words are numbered by its index. The others are made ready as they are met.
        self._readers = Pinned(_reader(first, Vocabulary.of(first.scorer.word_keys[:0])), len(languages))
        self._ready = 1
        self._idle.append(desk := self._desk())
        self._run = entry(_run, self._steps.type, self._readers.type, int, desk.buffers.type, desk.job.type)

    def many(self, texts: Packed) -> Results | None:
        """None if a text is too long."""
        desk, results = self._desk(), Results.empty(texts.count, self._sizes[1])
        job = Pinned((texts.data, texts.offsets, results))
        is_done = job.type is desk.job.type and self._finish(desk, job)
        self._idle.append(desk)
        return results if is_done else None

    def one(self, text: str) -> tuple[list[float], int, int] | None:
        """A text's scores, choice and language; or None if it is too long, or not all read."""
        if len(text) > LONGEST_TEXT or (size := len(encoded := text.encode("utf-8", "surrogatepass"))) > LONGEST_TEXT:
            return None
        desk = self._desk()
        desk.text[:size], desk.offsets[1] = encoded, size
        self._finish(desk, desk.job)
        result = (desk.scores.tolist(), desk.choices[0], desk.languages[0]) if desk.is_read[0] else None
        self._idle.append(desk)
        return result

    def _desk(self) -> _Desk:
        try:
            return self._idle.pop()
        except IndexError:
            return _Desk(*self._sizes)

    def _finish(self, desk: _Desk, job: Pinned) -> bool:
        steps, readers, buffers = self._steps.address, self._readers.address, desk.buffers.address
        while (number := self._run(steps, readers, self._ready, buffers, job.address)) > 0:
            language = self._languages[number]
            self._readers[number] = _reader(language, language.scorer.vocabulary)
            self._ready |= 1 << number
        return number != _TOO_LONG


def _network(language: Language) -> NetworkScorer:
    assert isinstance(language.scorer, NetworkScorer)
    return language.scorer


def _reader(language: Language, vocabulary: Vocabulary) -> tuple[Any, ...]:
    network = _network(language).kernel_arguments
    return tuple(vocabulary), network, language.calibration.kernel_arguments, language.decision.rule, IN_ORDER


@kernel
def _run(steps: Any, readers: Any, ready: int, buffers: Any, job: Any) -> int:
    """Return 0 when all is done; or else _TOO_LONG, or a language that is met and not `ready`."""
    tokeniser, characters, index, identifier, worst_by = row_of(steps, 0)
    tokens, (all_numbers, weights), sentences, passages, units, scratches, decided = row_of(buffers, 0)
    data, all_offsets, results = row_of(job, 0)
    (_, all_rows, all_marks, all_keys, letters, breaks), start = tokens, 0
    while start < results.choices.size:
        stop, last = start, min(start + _MOST_TEXTS, results.choices.size)
        while stop < last and all_offsets[stop + 1] - all_offsets[start] <= LONGEST_TEXT:
            stop += 1
        if stop == start:
            return _TOO_LONG
        offsets, bounds = all_offsets[start : stop + 1], stop - start + 1

        count, break_count = call(scan, (data, offsets), tokeniser, tokens)
        rows, marks, keys, numbers = all_rows[:bounds], all_marks[: count + 1], all_keys[:count], all_numbers[:count]
        call(look_up, (keys, marks), index, (numbers, weights))
        count = call(cut, (data, offsets, breaks[:break_count], characters, rows, marks, letters), sentences)
        verdicts = results.languages[start:stop], results.is_read[start:stop]
        words = sentences[0][:count], sentences[1], marks, keys, letters, weights
        found = call(identify, words, identifier, (scratches[0],), passages, verdicts)
        table, number = passages[0][: passages[1][bounds - 1]], 1
        while found >> number:
            if found >> number & 1:
                if not ready >> number & 1:
                    return number
                vocabulary = row_of(readers, number)[0]
                call(number_passages, (marks, keys, letters, rows), vocabulary, (table, number, numbers))
            number += 1
        call(window, passages, (units[0], units[1][:bounds]))

        # Passages are scored in runs of one language. The first takes the unread.
        table, first, count = units[0], 0, units[1][bounds - 1]
        while first < count:
            number, end = max(np.int64(table[first, LANGUAGE]), 0), first + 1
            while end < count and max(np.int64(table[np.uint64(end), LANGUAGE]), 0) == number:
                end += 1
            _, network, calibration, rule, in_order = row_of(readers, number)
            margins, scores = decided[0][first:end], decided[1][first:end]
            call(score, (table[first:end], in_order, numbers, marks, letters), network, (scratches[1], margins))
            call(calibrate, (margins,), calibration, (scores,))
            call(choose, (scores,), rule, (decided[2][first:end],))
            first = end
        worst = results.scores[start:stop], results.choices[start:stop]
        call(take_worst, (units[1], decided[1], decided[2], worst_by), worst)
        start = stop
    return 0
