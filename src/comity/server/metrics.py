"""Prometheus metrics. Label values come from fixed sets, never from a request."""

import functools
import os

import prometheus_client as prometheus
from prometheus_client import multiprocess

_BUCKETS = (0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = prometheus.CollectorRegistry()
        requests = prometheus.Counter("comity_requests", "Requests answered.", ["route", "status"], registry=registry)
        seconds = prometheus.Histogram(
            "comity_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self._requests, self._seconds = functools.cache(requests.labels), functools.cache(seconds.labels)
        self.refusals = prometheus.Counter(
            "comity_refusals",
            "Errors in place of a score, batch parts too. Some clients then let the comment through.",
            ["route", "kind"],
            registry=registry,
        )
        self.reloads = prometheus.Counter(
            "comity_model_reloads", "Changes of the model file, per worker.", ["result"], registry=registry
        )

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def exposition(self) -> tuple[bytes, str]:
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            multiprocess.MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return prometheus.generate_latest(registry), prometheus.CONTENT_TYPE_LATEST
