"""W3C trace context through OpenTelemetry, for programs that have it. The package does not depend on it."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any, Self

from .outcomes import Place, RetryLater

_API = "opentelemetry.trace"


def current_traceparent() -> str | None:
    """The context of the current span. A program that has not imported OpenTelemetry has none."""
    trace = sys.modules.get(_API)
    if trace is None:
        return None
    span = trace.get_current_span().get_span_context()
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else None


class HandlerSpans:
    """The spans of one stage's handlers."""

    def __init__(self, stage: str) -> None:
        self._trace: Any = importlib.import_module(_API)
        self._propagator = importlib.import_module(f"{_API}.propagation.tracecontext").TraceContextTextMapPropagator()
        self._tracer = self._trace.get_tracer("dropgate")
        self._stage = stage
        self.is_recording = not isinstance(self._trace.get_tracer_provider(), self._trace.ProxyTracerProvider)

    @classmethod
    def if_installed(cls, stage: str) -> Self | None:
        try:
            return cls(stage)
        except ModuleNotFoundError:
            return None

    @contextlib.contextmanager
    def around(self, place: Place, attempt: int) -> Iterator[None]:
        """A span in the producer's trace, or else in a new one. An error's text stays out: it may quote the drop."""
        with self._tracer.start_as_current_span(
            f"process {self._stage}",
            context=self._propagator.extract({"traceparent": place.traceparent or ""}),
            kind=self._trace.SpanKind.CONSUMER,
            attributes={
                "messaging.system": "kafka",
                "messaging.destination.partition.id": str(place.partition),
                "messaging.kafka.offset": place.offset,
                "dropgate.attempt": attempt,
            },
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except RetryLater:
                raise
            except BaseException as error:
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(self._trace.StatusCode.ERROR)
                raise
