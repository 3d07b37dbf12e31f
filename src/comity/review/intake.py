"""Live texts into the queue. Scoring only puts them on a list, which `flush` ranks and stores in one go."""

import itertools
import operator
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from comity.model.model import Model
from comity.model.verdict import Verdict, Verdicts
from comity.review.queue import Entry, Queue, shortened
from comity.review.ranking import Ranks, rank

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
        # Hashes of what was lately queued, so that a flood of copies costs no writes.
        self._queued: set[int] = set()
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

    def flush(self) -> int:
        """Return how many texts have found no room since the last call."""
        singles, batches = _drained(self._singles), _drained(self._batches)
        missed, self._missed, self._room = self._missed, 0, _MAX_PENDING_BYTES
        if not (singles or batches):
            return missed
        if (now := time.monotonic()) > self._forget_at:
            self._queued, self._forget_at = set(), now + _MEMORY_SECONDS
        least, entries = self._queue.urgency_to_beat(self._limit), {}
        for model, texts, ranks in itertools.chain(_ranked_singles(singles), _ranked_batches(batches)):
            is_wanted = ranks.needs_a_person
            rows = np.flatnonzero(is_wanted & (ranks.urgency > least))
            missed += int(is_wanted.sum()) - len(rows)
            for row in rows.tolist():
                if (text := texts[row]) and hash(text) not in self._queued and not text.isspace():
                    entries[text] = Entry(shortened(model, text), ranks.urgency.item(row), ranks.doubt.item(row))
        kept = sorted(entries.values(), key=lambda entry: -entry.urgency)[: self._limit]
        evicted = self._queue.add_live(kept, self._seconds, self._limit) if kept else 0
        self._queued.update(hash(entry.text) for entry in kept)
        return missed + len(entries) - len(kept) + evicted


def _drained(pending: deque) -> list[Any]:
    """Other threads may go on appending."""
    return [pending.popleft() for _ in range(len(pending))]


def _by_model(offers: list[Any]) -> Iterator[tuple[Any, ...]]:
    for model, group in itertools.groupby(offers, operator.itemgetter(0)):
        yield model, *list(zip(*group, strict=True))[1:]


def _ranked_singles(offers: list[Any]) -> Iterator[tuple[Model, Sequence[str | None], Ranks]]:
    for model, texts, verdicts in _by_model(offers):
        numbers = {language.code: number for number, language in enumerate(model.pipeline.languages)}
        scores = np.fromiter(itertools.chain.from_iterable([each.scores.values() for each in verdicts]), np.float32)
        is_flagged = np.array([each.flagged for each in verdicts], np.bool_)
        languages = np.array([numbers.get(each.language, 0) for each in verdicts])
        yield model, texts, rank(model, scores.reshape(len(texts), -1), is_flagged, languages)


def _ranked_batches(offers: list[Any]) -> Iterator[tuple[Model, Sequence[str | None], Ranks]]:
    for model, lists, verdicts in _by_model(offers):
        scores = np.concatenate([each.scores for each in verdicts])
        is_flagged = np.concatenate([each.decision.is_harmful(each.choices) for each in verdicts])
        languages = np.concatenate([each.language_numbers for each in verdicts])
        yield model, list(itertools.chain.from_iterable(lists)), rank(model, scores, is_flagged, languages)
