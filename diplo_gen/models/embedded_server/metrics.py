"""TensorFlow Serving's Prometheus metrics, under its names and labels."""

import contextlib
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest

from diplo_gen.models.embedded_server.status import StatusError

_PREFIX = ":tensorflow:serving:"
_BUCKETS = [10 * 1.8**power for power in range(33)]


class ServerMetrics:
    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._registry = CollectorRegistry()
        # A Counter would get _total added to its name, so `page` relabels a Gauge.
        self._requests = Gauge(
            f"{_PREFIX}request_count", "Requests", ["model_name", "status"], registry=self._registry
        )
        self._request_latency = self._latency("request", "model_name", "API", "entrypoint")
        self._runtime_latency = self._latency("runtime", "model_name", "API", "runtime")
        self._queuing_latency = self._latency("batching_session:queuing", "thread_pool_name")

    @contextlib.contextmanager
    def request(self, model_name: str, api: str, entrypoint: str) -> Iterator[None]:
        began, status = time.monotonic(), "UNKNOWN"
        try:
            yield
            status = "OK"
            self._observe(
                self._request_latency, time.monotonic() - began, model_name, api, entrypoint
            )
        except StatusError as error:
            status = error.code.name
            raise
        finally:
            if self._is_on:
                self._requests.labels(model_name, status).inc()

    def record_run(self, model_name: str, seconds: float) -> None:
        self._observe(self._runtime_latency, seconds, model_name, "Predict", "TF1")

    def record_queuing(self, seconds: float) -> None:
        self._observe(self._queuing_latency, seconds, "")

    def page(self) -> bytes:
        page = generate_latest(self._registry)
        return page.replace(b":request_count gauge\n", b":request_count counter\n")

    def _latency(self, name: str, *labels: str) -> Histogram:
        name = f"{_PREFIX}{name}_latency"
        return Histogram(name, "Microseconds", labels, registry=self._registry, buckets=_BUCKETS)

    def _observe(self, histogram: Histogram, seconds: float, *labels: str) -> None:
        if self._is_on:
            histogram.labels(*labels).observe(1e6 * seconds)
