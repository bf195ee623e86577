"""Decodes a request from OTLP's JSON, and from the forms of it that backends and converters write."""

import base64
import contextlib
import re
from collections.abc import Iterator
from typing import Any

from counterfoil.formats.otlp.spans import (
    STATUS_ERROR,
    STATUS_OK,
    STATUS_UNSET,
    Event,
    Malformed,
    Span,
    finite,
    moment,
)
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_TRACE_ID = ("traceId", "trace_id")
_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics", "resourceProfiles")
_TRACE_BYTES, _SPAN_BYTES = 16, 8
_STATUSES = {"OK": STATUS_OK, "ERROR": STATUS_ERROR}
_HEX = re.compile(r"[0-9a-fA-F]+")
_WHOLE = re.compile(r"-?[0-9]{1,20}")


def is_request(value: object) -> bool:
    """A list of requests counts as one."""
    return any(
        any(isinstance(request.get(name), list) for name in _RESOURCES[:2])
        or any(_either(span, _TRACE_ID) for _, _, spans in _groups(request) for span in spans[:1])
        for request in _requests(value)
    )


def is_another_signal(value: object) -> bool:
    """A collector may write logs and metrics to the same file. An empty request is an empty object."""
    return isinstance(value, dict) and (not value or any(name in value for name in _OTHER_SIGNALS))


def traces_in(value: object) -> list[str]:
    """The ids of its traces, at far less cost than its spans. Raises Malformed."""
    found = (
        as_text(_either(span, _TRACE_ID))
        for request in _requests(value)
        for _, _, spans in _groups(request)
        for span in spans
    )
    return [_required_id(text, _TRACE_BYTES, "traceId") for text in dict.fromkeys(found)]


def spans_in(value: object) -> list[Span]:
    """Raises Malformed."""
    found: list[Span] = []
    try:
        for request in _requests(value):
            for resource, scope, spans in _groups(request):
                described = _attributes(resource.get("attributes"))
                found += (_span(span, as_text(scope.get("name")), described) for span in spans)
    except RecursionError:
        raise Malformed("an attribute is nested too deeply") from None
    return found


def spans_in_request(request: JsonObject) -> list[Span]:
    """For a receiver, which must pass over unknown members, and never accept what it cannot read. Raises Malformed."""
    holders = [request := {name: request.get(name) for name in _RESOURCES[:2]}]
    for names in (_RESOURCES, _SCOPES, ("spans",)):
        lists = [_either(holder, names) or [] for holder in holders]
        if not all(isinstance(each, list) and len(as_objects(each)) == len(each) for each in lists):
            raise Malformed(f"its {names[0]} are no list of objects")
        holders = [holder for each in lists for holder in each]
    return spans_in(request)


def _requests(value: object) -> list[JsonObject]:
    # Tempo's API wraps its answer in `trace`.
    return [
        as_object(each.get("trace")) or each
        for each in as_objects(value if isinstance(value, list) else [value])
    ]


def _groups(request: JsonObject) -> Iterator[tuple[JsonObject, JsonObject, list[JsonObject]]]:
    if "spans" in request:
        yield {}, {}, as_objects(request["spans"])
    for resource in as_objects(_either(request, _RESOURCES)):
        for scoped in as_objects(_either(resource, _SCOPES)):
            scope = _either(scoped, ("scope", "instrumentationLibrary", "instrumentation_library"))
            yield as_object(resource.get("resource")), as_object(scope), as_objects(scoped.get("spans"))


def _span(span: JsonObject, scope: str, resource: JsonObject) -> Span:
    status = as_object(span.get("status"))
    parent = _id(as_text(_either(span, ("parentSpanId", "parent_span_id"))), _SPAN_BYTES)
    return Span(
        trace=_required_id(as_text(_either(span, _TRACE_ID)), _TRACE_BYTES, "traceId"),
        id=_required_id(as_text(_either(span, ("spanId", "span_id"))), _SPAN_BYTES, "spanId"),
        parent=parent if parent and parent.strip("0") else None,
        name=as_text(span.get("name")),
        start=moment(_whole(_either(span, ("startTimeUnixNano", "start_time_unix_nano")))),
        end=moment(_whole(_either(span, ("endTimeUnixNano", "end_time_unix_nano")))),
        attributes=_attributes(span.get("attributes")),
        events=[
            Event(as_text(event.get("name")), _attributes(event.get("attributes")))
            for event in as_objects(span.get("events"))
        ],
        status=_status(status.get("code")),
        message=as_text(status.get("message")),
        scope=scope,
        resource=resource,
    )


def _status(code: object) -> int:
    named = _STATUSES.get(as_text(code).upper().removeprefix("STATUS_CODE_"))
    return named or _whole(code) or STATUS_UNSET


def _either(holder: JsonObject, names: tuple[str, ...]) -> Any:
    for name in names:
        if value := holder.get(name):
            return value
    return None


def _id(text: str, size: int) -> str | None:
    """The spec says hex, of which Tempo drops leading zeros. Protobuf's stock JSON has base64, with padding."""
    text = text.removeprefix("0x") if len(text) == 2 * size + 2 else text
    if len(text) <= 2 * size and _HEX.fullmatch(text):
        return text.lower().zfill(2 * size)
    with contextlib.suppress(ValueError):
        standard = text.replace("-", "+").replace("_", "/")
        if len(data := base64.b64decode(standard, validate=True)) == size:
            return data.hex()
    return None


def _required_id(text: str, size: int, field: str) -> str:
    if (found := _id(text, size)) is None:
        raise Malformed(f"a span's {field} is not {size} bytes in hex or base64")
    return found


def _whole(value: object) -> int | None:
    if isinstance(value, str):
        return int(value) if _WHOLE.fullmatch(value) else None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) is int else None


def _double(value: object) -> object:
    """Protobuf's JSON may quote a number, and must quote one that is not finite."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return finite(float(value))
    return finite(value) if isinstance(value, float) else value


def _attributes(listed: object) -> JsonObject:
    if isinstance(listed, dict):
        return listed
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in as_objects(listed)}


def _value(wrapped: object) -> object:
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in wrapped.items():
        match kind:
            case _ if value is None:
                continue
            case "stringValue" | "string_value" | "boolValue" | "bool_value" | "bytesValue" | "bytes_value":
                return value
            case "intValue" | "int_value":
                return _whole(value)
            case "doubleValue" | "double_value":
                return _double(value)
            case "arrayValue" | "array_value":
                return [_value(item) for item in as_objects(as_object(value).get("values"))]
            case "kvlistValue" | "kvlist_value":
                return _attributes(as_object(value).get("values"))
    return None
