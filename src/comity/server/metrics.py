"""Prometheus metrics. Label values come from fixed sets and from the model, never from a request."""

import functools
import itertools
import os
import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence

import numpy as np
import prometheus_client as prometheus
from numpy.typing import NDArray
from prometheus_client import multiprocess

from comity.model.verdict import Verdict, Verdicts

_BUCKETS = (0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5)
_MAX_PENDING = 256
_OUTCOMES = {True: "flagged", False: "clean", None: "scored"}


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = prometheus.CollectorRegistry()
        counter = functools.partial(prometheus.Counter, registry=registry)
        requests = counter("comity_requests", "Requests answered.", ["route", "status"])
        seconds = prometheus.Histogram(
            "comity_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=registry
        )
        texts = counter("comity_texts", "Texts, by the model's verdict.", ["language", "verdict"])
        scores = counter("comity_scores", "Scores, by the tenth of the range that they fall in.", ["label", "from"])
        self._requests, self._seconds = functools.cache(requests.labels), functools.cache(seconds.labels)
        self._texts, self._scores = functools.cache(texts.labels), functools.cache(scores.labels)
        self.refusals = counter(
            "comity_refusals",
            "Errors or blanks in place of a score, batch parts too. Some clients then let the comment through.",
            ["route", "kind"],
        )
        self.reloads = counter("comity_model_reloads", "Changes of the model file, per worker.", ["result"])
        self.corrected = counter("comity_corrected", "Answers that came from a moderator's correction.")
        self.unqueued = counter("comity_review_dropped", "Texts that found no room in the review queue, or lost it.")
        self._pending: deque[Verdict] = deque()
        self._flushing = threading.Lock()

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def judged(self, verdict: Verdict) -> None:
        """Counted at the next `flush`: one at a time, that would cost as much as scoring."""
        self._pending.append(verdict)
        if len(self._pending) >= _MAX_PENDING:
            self.flush()

    def judged_many(self, verdicts: Verdicts) -> None:
        outcomes = zip(verdicts.languages.tolist(), verdicts.flagged, verdicts.judged.tolist(), strict=True)
        self._count(verdicts.labels, verdicts.scores, outcomes)

    def flush(self) -> None:
        with self._flushing:
            pending = [self._pending.popleft() for _ in range(len(self._pending))]
        # A new model may have more labels.
        for labels, group in itertools.groupby(pending, lambda verdict: tuple(verdict.scores)):
            verdicts = list(group)
            scores = np.array([score for verdict in verdicts for score in verdict.scores.values()])
            outcomes = [(verdict.language, verdict.flagged, verdict.judged) for verdict in verdicts]
            self._count(labels, scores.reshape(-1, len(labels)), outcomes)

    def exposition(self) -> tuple[bytes, str]:
        self.flush()
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            multiprocess.MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return prometheus.generate_latest(registry), prometheus.CONTENT_TYPE_LATEST

    def _count(
        self, labels: Sequence[str], scores: NDArray, outcomes: Iterable[tuple[str | None, bool | None, bool]]
    ) -> None:
        for (language, flagged, judged), count in Counter(outcomes).items():
            self._texts(language or "und", _OUTCOMES[flagged] if judged else "unjudged").inc(count)
        tenths = np.minimum(scores[~np.isnan(scores[:, 0])] * np.float64(10), 9).astype(np.intp)
        for cell, count in enumerate(np.bincount((tenths + 10 * np.arange(len(labels))).ravel()).tolist()):
            if count:
                self._scores(labels[cell // 10], cell % 10 / 10).inc(count)
