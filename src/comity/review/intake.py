"""Live texts into the queue. Scoring only puts them on a list, which `flush` ranks and stores each second."""

import itertools
import operator
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from comity.model.model import Model
from comity.model.verdict import Verdict, Verdicts
from comity.review.queue import Entry, Queue, shortened
from comity.review.ranking import Ranks, rank

Ranked = tuple[Model, Sequence[str | None], Ranks]
# Storing a text costs as much as answering its request, so a flood is stored over several seconds, worst first.
_STORED_AT_ONCE, _MAX_UNSTORED = 500, 5000
_MAX_PENDING_BYTES = 64 * 2**20
_BYTES_PER_VERDICT = 700
_MEMORY_SECONDS = 60


class Intake:
    """At most `limit` texts wait, for at most `days`."""

    def __init__(self, queue: Queue, limit: int, days: float) -> None:
        self._queue, self._limit, self._seconds = queue, limit, days * 86_400
        self._singles: deque[tuple[Model, str, Verdict]] = deque()
        self._batches: deque[tuple[Model, Sequence[str | None], Verdicts]] = deque()
        self._room, self._missed = _MAX_PENDING_BYTES, 0
        self._unstored: list[Entry] = []
        # Hashes of recent texts, so that copies cost no writes.
        self._admitted: set[int] = set()
        self._forget_at = 0.0

    def offer(self, model: Model, text: str, verdict: Verdict) -> None:
        self._room -= len(text) + _BYTES_PER_VERDICT
        if self._room > 0:
            self._singles.append((model, text, verdict))
        else:
            self._missed += verdict.flagged is not False

    def offer_many(self, model: Model, texts: Sequence[str | None], verdicts: Verdicts, size: int) -> None:
        """`size` is that of the texts, in bytes."""
        self._room -= size + 100 * len(texts) + _BYTES_PER_VERDICT
        if self._room > 0:
            self._batches.append((model, texts, verdicts))
        else:
            self._missed += len(texts) - verdicts.flagged.count(False)

    def flush(self, *, everything: bool = False) -> int:
        """Store the most urgent of what was offered. Return how many texts have found no room since the last call."""
        offers = _drained(self._singles), _drained(self._batches)
        missed, self._missed, self._room = self._missed, 0, _MAX_PENDING_BYTES
        if any(offers):
            missed += self._admit(itertools.chain(_ranked_singles(offers[0]), _ranked_batches(offers[1])))
        if due := self._unstored[: None if everything else _STORED_AT_ONCE]:
            missed += self._queue.add_live(due, self._seconds, self._limit)
            del self._unstored[: len(due)]
        return missed

    def _admit(self, ranked: Iterable[Ranked]) -> int:
        if (now := time.monotonic()) > self._forget_at:
            self._admitted, self._forget_at = set(), now + _MEMORY_SECONDS
        entries, admitted, missed = self._unstored, self._admitted, 0
        least = self._queue.urgency_to_beat(self._limit)
        if len(entries) >= _MAX_UNSTORED - _STORED_AT_ONCE:
            least = max(least, entries[-1].urgency)
        for model, texts, ranks in ranked:
            is_wanted = ranks.needs_a_person
            rows = np.flatnonzero(is_wanted & (ranks.urgency > least))
            missed += int(is_wanted.sum()) - len(rows)
            for row in rows.tolist():
                if (text := texts[row]) and hash(text) not in admitted and not text.isspace():
                    admitted.add(hash(text))
                    entries.append(Entry(shortened(model, text), ranks.urgency.item(row), ranks.doubt.item(row)))
        entries.sort(key=operator.attrgetter("urgency"), reverse=True)
        missed += len(entries[_MAX_UNSTORED:])
        del entries[_MAX_UNSTORED:]
        return missed


def _drained(pending: deque) -> list[Any]:
    """Other threads may go on appending."""
    return [pending.popleft() for _ in range(len(pending))]


def _by_model(offers: list[Any]) -> Iterator[tuple[Any, ...]]:
    for model, group in itertools.groupby(offers, operator.itemgetter(0)):
        yield model, *list(zip(*group, strict=True))[1:]


def _ranked_singles(offers: list[Any]) -> Iterator[Ranked]:
    for model, texts, verdicts in _by_model(offers):
        numbers = {language.code: number for number, language in enumerate(model.pipeline.languages)}
        scores = np.fromiter(itertools.chain.from_iterable([each.scores.values() for each in verdicts]), np.float32)
        is_flagged = np.array([each.flagged for each in verdicts], np.bool_)
        languages = np.array([numbers.get(each.language, 0) for each in verdicts])
        yield model, texts, rank(model, scores.reshape(len(texts), -1), is_flagged, languages)


def _ranked_batches(offers: list[Any]) -> Iterator[Ranked]:
    for model, lists, verdicts in _by_model(offers):
        scores = np.concatenate([each.scores for each in verdicts])
        is_flagged = np.concatenate([each.decision.is_harmful(each.choices) for each in verdicts])
        languages = np.concatenate([each.language_numbers for each in verdicts])
        yield model, list(itertools.chain.from_iterable(lists)), rank(model, scores, is_flagged, languages)
