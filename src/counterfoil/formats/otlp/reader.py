"""Files of OTLP: JSON, whole or a request to a line, and protobuf, plain or with a length before each request."""

import hashlib
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from counterfoil import jsonio
from counterfoil.formats.logs.happenings import Happening, NotUnderstood
from counterfoil.formats.logs.log_file import RECORD_BYTES_MAX, LogFile
from counterfoil.formats.logs.reader import LogReader
from counterfoil.formats.otlp import json_form
from counterfoil.formats.otlp.spans import Malformed, Span
from counterfoil.formats.otlp.trace import Trace
from counterfoil.model.errors import BadInput, Error, LimitExceeded

# Protobuf has no mark. A request opens with the tag and length of a resource's spans, and then a tag of that.
_OPENING = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12\x1a]")
_SPAN_IDS = re.compile(rb"\n\x10.{16}\x12\x08", re.DOTALL)
_LENGTH_BYTES = 4


class OtlpReader(LogReader):
    format = "otlp"

    def recognises(self, log: LogFile) -> bool:
        if any(map(json_form.is_request, log.sample)):
            return True
        return _is_protobuf(log) and (_SPAN_IDS.search(log.head) is not None or self.family(log) is not None)

    def family(self, log: LogFile) -> str | None:
        """An exporter that writes a file for each request spreads one trace over many."""
        try:
            with closing(_records(log)) as records:
                return next((trace for record in records for trace in record.traces()), None)
        except Error:
            return None

    def read(self, logs: Sequence[LogFile]) -> Iterator[Happening]:
        """It reads twice, first to learn where each trace ends, so that only unfinished ones are held."""
        logs = sorted(logs, key=lambda log: log.path)
        ends: dict[str, tuple[int, int]] = {}
        counts = [0] * len(logs)
        for which, log in enumerate(logs):
            for counts[which], record in enumerate(_records(log), 1):
                ends |= dict.fromkeys(record.traces(), (which, counts[which]))
        held: dict[str, list[Span]] = defaultdict(list)
        strays: list[NotUnderstood] = []
        idle: Trace | None = None
        any_work = False
        for which, log in enumerate(logs):
            # The file may have grown since.
            for number, record in enumerate(itertools.islice(_records(log), counts[which]), 1):
                strays += record.strays()
                for span in (spans := record.spans()):
                    held[span.trace].append(span)
                for name in dict.fromkeys(span.trace for span in spans):
                    if ends.get(name) != (which, number):
                        continue
                    if (trace := Trace(held.pop(name))).has_agent_work:
                        any_work = True
                        yield from trace.happenings()
                    idle = idle or trace
                if any_work:
                    yield from strays
                    strays.clear()
        if idle is not None and not any_work:
            yield from itertools.chain(idle.happenings(), strays)


class _Record(NamedTuple):
    place: str
    # Protobuf's bytes, or a JSON value.
    value: Any

    def traces(self) -> list[str]:
        with self._decoding() as form:
            return form.traces_in(self.value)  # type: ignore[no-any-return]

    def spans(self) -> list[Span]:
        with self._decoding() as form:
            return form.spans_in(self.value)  # type: ignore[no-any-return]

    def strays(self) -> list[NotUnderstood]:
        value = self.value
        if isinstance(value, bytes) or json_form.is_request(value) or json_form.is_another_signal(value):
            return []
        data = jsonio.dumps(str(value) if isinstance(value, str) else value)
        return [NotUnderstood(hashlib.sha256(data).hexdigest()[:32], "line", value)]

    @contextmanager
    def _decoding(self) -> Iterator[Any]:
        try:
            if isinstance(self.value, bytes):
                from counterfoil.formats.otlp import protobuf_form

                yield protobuf_form
            else:
                yield json_form
        except Malformed as cause:
            raise BadInput(f"{self.place}: this is not valid OTLP, as {cause}. Export it again.") from None


def _is_protobuf(log: LogFile) -> bool:
    return not log.sample and (_is_framed(log) or _OPENING.match(log.head) is not None)


def _is_framed(log: LogFile) -> bool:
    """As the collector's file exporter writes it."""
    length = int.from_bytes(log.head[:_LENGTH_BYTES])
    return length <= RECORD_BYTES_MAX and _OPENING.match(log.head, _LENGTH_BYTES) is not None


def _records(log: LogFile) -> Generator[_Record]:
    if not _is_protobuf(log):
        for line, value in log.records():
            yield _Record(f"{log.label}, line {line}", value)
        return
    framed, place = _is_framed(log), 0
    with log.opened() as stream:
        openings = iter(lambda: stream.read(_LENGTH_BYTES) if framed else _field_opening(stream), b"")
        for number, opening in enumerate(openings, 1):
            where = f"{log.label}, byte {place:,}"
            length = int.from_bytes(opening) if framed else _field_length(opening)
            place += len(opening) + length
            if length > RECORD_BYTES_MAX:
                raise LimitExceeded(
                    f"{where}: a request is damaged, or longer than {RECORD_BYTES_MAX >> 20} MiB. Split it."
                )
            log.require_size(place)
            if len(data := stream.read(length)) < length:
                if framed and number > 1:
                    # The collector is still writing it.
                    log.torn_line = number
                    return
                raise BadInput(f"{where}: this request is cut short. Get a whole copy.")
            yield _Record(where, data if framed else opening + data)


def _field_opening(stream: io.BufferedReader) -> bytes:
    """The tag and length of one resource's spans, which with them are a whole request."""
    opening = stream.read(2)
    while opening[-1:] >= b"\x80" and len(opening) < 6 and (more := stream.read(1)):
        opening += more
    return opening


def _field_length(opening: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(opening[1:]))
