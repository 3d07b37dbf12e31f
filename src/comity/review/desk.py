"""One process's hold on a feedback file: its labels, its corrections and its queue."""

import time
from pathlib import Path
from typing import Any

from comity.model.model import Model
from comity.review.corrections import Corrections
from comity.review.queue import Queue
from comity.review.store import FeedbackStore, Labels

_RERANKING_SECONDS = 0.1


class Desk:
    """Processes that are given the same `scratch` folder see each other's corrections at once."""

    def __init__(self, path: str, scratch: str | None = None) -> None:
        self.store = FeedbackStore(path)
        self.queue = Queue(self.store)
        self.corrections = Corrections(self.store, Path(scratch, "corrections") if scratch else None)
        self._ranker: Model | None = None

    def correct(self, text: str, labels: Labels, **details: Any) -> tuple[int, str]:
        """As the store's. Return the comment's id, and the token for `undo`."""
        token, change = self.store.correct(text, labels, **details)
        self.corrections.announce(change)
        return change.comment, token

    def undo(self, token: str) -> int | None:
        """Return the comment's id, or None if there is no such decision."""
        if (change := self.store.undo(token)) is None:
            return None
        self.corrections.announce(change)
        return change.comment

    def tidy(self, ranker: Model | None) -> None:
        """Call this about once a second. `ranker` is the model whose order the queue should have, if any."""
        self.corrections.refresh()
        self.queue.expire()
        if ranker:
            if ranker is not self._ranker:
                self.queue.adopt(ranker)
                self._ranker = ranker
            deadline = time.monotonic() + _RERANKING_SECONDS
            while self.queue.rerank(ranker) and time.monotonic() < deadline:
                time.sleep(0.002)  # locks are not fair, and a moderator may be waiting for this one

    def close(self) -> None:
        self.corrections.close()
        self.store.close()
