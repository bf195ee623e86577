"""Decodes and encodes a request with OTLP's own protobuf types, which take long to load."""

import base64
from collections.abc import Iterable

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from counterfoil.formats.otlp.spans import Event, Malformed, Span, finite, moment
from counterfoil.jsonio import JsonObject

_ID_FIELDS = ("traceId", "spanId", "parentSpanId")


def traces_in(data: bytes) -> list[str]:
    """The ids of its traces, at far less cost than its spans. Raises Malformed."""
    found = (
        span.trace_id
        for resource in _parsed(data).resource_spans
        for scoped in resource.scope_spans
        for span in scoped.spans
    )
    return [_id(each, 16, "trace_id") for each in dict.fromkeys(found)]


def spans_in(data: bytes) -> list[Span]:
    """Raises Malformed."""
    found: list[Span] = []
    for resource in _parsed(data).resource_spans:
        described = _attributes(resource.resource.attributes)
        for scoped in resource.scope_spans:
            found += (_span(span, scoped.scope.name, described) for span in scoped.spans)
    return found


def encoded(request: JsonObject) -> bytes:
    """Of a request of our own in OTLP's JSON, whose ids the stock parser would take for base64."""

    def with_base64_ids(holder: JsonObject) -> JsonObject:
        ids = {
            name: base64.b64encode(bytes.fromhex(holder[name])).decode()
            for name in _ID_FIELDS
            if name in holder
        }
        links = {"links": [with_base64_ids(link) for link in holder["links"]]} if "links" in holder else {}
        return holder | ids | links

    (resource,) = request["resourceSpans"]
    (scoped,) = resource["scopeSpans"]
    scoped = scoped | {"spans": [with_base64_ids(span) for span in scoped["spans"]]}
    stock = {"resourceSpans": [resource | {"scopeSpans": [scoped]}]}
    return json_format.ParseDict(stock, ExportTraceServiceRequest()).SerializeToString(deterministic=True)


def partial_success(answer: bytes | JsonObject) -> tuple[int, str]:
    """How many spans a collector rejected, and its words. Raises Malformed."""
    response = ExportTraceServiceResponse()
    try:
        if isinstance(answer, bytes):
            response.ParseFromString(answer)
        else:
            json_format.ParseDict(answer, response, ignore_unknown_fields=True)
    # The last is how protobuf refuses a lone surrogate in a member's name.
    except (DecodeError, json_format.ParseError, SystemError):
        raise Malformed("it is no answer of OTLP's") from None
    return response.partial_success.rejected_spans, response.partial_success.error_message


def refusal(answer: bytes) -> str:
    """The words of a collector's refusal: a google.rpc.Status, whose message has the number that a span's has."""
    try:
        return trace_pb2.Status.FromString(answer).message
    except DecodeError:
        return answer.decode(errors="replace")


def _parsed(data: bytes) -> ExportTraceServiceRequest:
    try:
        return ExportTraceServiceRequest.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise Malformed("its protobuf is damaged, or nested too deeply") from None


def _span(span: trace_pb2.Span, scope: str, resource: JsonObject) -> Span:
    return Span(
        trace=_id(span.trace_id, 16, "trace_id"),
        id=_id(span.span_id, 8, "span_id"),
        parent=span.parent_span_id.hex() if any(span.parent_span_id) else None,
        name=span.name,
        start=moment(span.start_time_unix_nano),
        end=moment(span.end_time_unix_nano),
        attributes=_attributes(span.attributes),
        events=[Event(event.name, _attributes(event.attributes)) for event in span.events],
        status=span.status.code,
        message=span.status.message,
        scope=scope,
        resource=resource,
    )


def _id(data: bytes, size: int, field: str) -> str:
    if len(data) != size:
        raise Malformed(f"a span's {field} has {len(data)} bytes, not {size}")
    return data.hex()


def _attributes(pairs: Iterable[KeyValue]) -> JsonObject:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(wrapped: AnyValue) -> object:
    match kind := wrapped.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in wrapped.array_value.values]
        case "kvlist_value":
            return _attributes(wrapped.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(wrapped.bytes_value).decode()
        case "double_value":
            return finite(wrapped.double_value)
    return getattr(wrapped, kind)
