"""Moderators' rulings, laid over the model's verdicts."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from comity.model.decision import ClassDecision, Decision, GradedDecision
from comity.model.verdict import Verdict
from comity.review.database import digest_of
from comity.review.store import Correction, FeedbackStore, Labels

_APPENDING = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_labels_in = functools.lru_cache(256)(json.loads)  # most corrections say one of a few things


class Corrections:
    """A store's corrections in memory, so that scoring never waits for the database.

    Processes that share a `bulletin` file append each change to it, and so hear of it before its request is
    answered. Changes by any other process arrive with `refresh`.
    """

    def __init__(self, store: FeedbackStore, bulletin: Path | None = None) -> None:
        self._store, self._lock = store, threading.RLock()
        self._by_digest: dict[str, Correction] = {}
        self._by_comment: dict[int, Correction] = {}
        self._refreshed = 0
        self._writer = os.open(bulletin, _APPENDING, 0o600) if bulletin else None
        self._reader = bulletin.open("rb", buffering=0) if bulletin else None
        self._unfinished = b""
        self.refresh()
        self.listen()

    def announce(self, change: Correction) -> None:
        self._take(change)
        if self._writer is not None:
            with contextlib.suppress(OSError):  # it is stored, so `refresh` will bring it
                os.write(self._writer, json.dumps(change).encode() + b"\n")

    def listen(self) -> None:
        """Take in what other processes have announced. This costs one system call if they have not."""
        with self._lock:
            while self._reader and (news := self._reader.read(2**14)):
                *lines, self._unfinished = (self._unfinished + news).split(b"\n")
                for line in lines:
                    with contextlib.suppress(ValueError):  # cut short by a full disk
                        self._take(Correction(*json.loads(line)))

    def refresh(self) -> None:
        for change in self._store.corrections(self._refreshed):
            self._take(change)
            self._refreshed = change.revision

    def __bool__(self) -> bool:
        return bool(self._by_digest)

    def verdict(self, text: str | None, verdict: Verdict, decision: Decision) -> Verdict | None:
        """What takes the place of the model's verdict, if anything does."""
        found = self._by_digest.get(digest_of(text)) if text else None
        return found and overruled(verdict, _labels_in(found.labels), decision)

    def close(self) -> None:
        if self._reader and self._writer is not None:
            self._reader.close()
            os.close(self._writer)

    def _take(self, change: Correction) -> None:
        """Changes may come twice, and in any order."""
        with self._lock:
            before = self._by_comment.get(change.comment)
            if before and before.revision >= change.revision:
                return
            self._by_comment[change.comment] = change
            if change.digest:
                rival = self._by_digest.get(change.digest)  # the same text, deleted and then stored again
                self._by_digest[change.digest] = max(change, rival or change)
            elif before and before.digest and self._by_digest.get(before.digest) is before:
                del self._by_digest[before.digest]


def superseding(labels: Mapping[str, float], decision: Decision) -> Labels:
    """To call a text harmless in general is to take back any kind of harm that was found in it before."""
    if isinstance(decision, GradedDecision) and labels.get(decision.main_label) == 0:
        return {**dict.fromkeys(decision.labels[column] for column in decision.flagging_columns), **labels}
    return labels


def overruled(verdict: Verdict, labels: Mapping[str, float], decision: Decision) -> Verdict | None:
    """The verdict with these labels for scores. None if they settle nothing, as another model's labels would not.

    A score that neither the model nor the moderator gave stays NaN.
    """
    given = {decision.labels.index(label): value for label, value in labels.items() if label in decision.labels}
    if not given:
        return None
    is_class = isinstance(decision, ClassDecision)
    scores = np.array([0 if is_class else score for score in verdict.scores.values()], np.float64)
    if isinstance(decision, GradedDecision):
        # A text that is harmless in general cannot stay an insult, and one that is a threat cannot stay harmless.
        main, kinds = decision.column(decision.main_label), decision.flagging_columns
        if main in given:
            scores[kinds] = np.minimum(scores[kinds], given[main]) if given[main] else 0
        elif worst := max(given.get(column, 0) for column in kinds):
            scores[main] = np.fmax(scores[main], worst)
    scores[list(given)] = list(given.values())
    choice = decision.choose(np.nan_to_num(scores[None]).astype(np.float32)).item()
    if np.isnan(scores[decision.flagging_columns]).any() and not decision.is_harmful(choice):
        return None  # what nobody has read must not look clean
    return Verdict.of(decision, scores.tolist(), choice, verdict.language)
