"""Reads saved OTLP: protobuf, JSON, Tempo's batches and flat lists of spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from sidecar.capture.files.base import Found, LoggedConversation
from sidecar.capture.files.otlp_signs import json_opening
from sidecar.capture.files.scanning import Scanner
from sidecar.capture.otlp.assembly import SpanTask, as_time, assemble
from sidecar.capture.otlp.conventions import Text
from sidecar.capture.otlp.pieces import Piece, read_pieces
from sidecar.capture.otlp.transcripts import build_transcript
from sidecar.capture.otlp.wire import OtlpSignal, Record, Span, decode_protobuf
from sidecar.capture.otlp.wire_json import decode_saved
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.inputs.text import decode_chunks
from sidecar.parsing import TooLargeError
from sidecar.task import FINISHING_TOOLS
from sidecar.transcript import Transcript
from sidecar.vocabulary import TaskKind, Via

MAX_RECORDS = 250_000
"""Spans or log records in one saved request."""


def read_otlp(files: Sequence[tuple[str, bytes]]) -> Found:
    """Takes each file's name and decompressed bytes. One task can span several files."""
    return _read(((name, *batch) for name, data in files for batch in _batches(data)), {})


def read_spans(spans: Iterable[tuple[str, Span]], task_ids: Mapping[str, str]) -> Found:
    """Takes spans made from another format, each with its file's name.

    `task_ids` overrides the ids of the tasks that begin with these spans.
    """
    return _read(((name, None, [span]) for name, span in spans), task_ids)


def _read(
    batches: Iterable[tuple[str, int | None, list[Record] | str]], task_ids: Mapping[str, str]
) -> Found:
    def id_of(span_task: SpanTask) -> str:
        return task_ids.get(span_task.calls[0].piece.id, span_task.id)

    pieces: dict[tuple[str, str], Piece] = {}
    texts: dict[tuple[str, str], Text | None] = {}
    sources: dict[str, str] = {}
    for name, line, records in batches:
        if isinstance(records, str):
            yield InputError(records, name, line)
            continue
        readings = list(read_pieces(records, FINISHING_TOOLS))
        if invalid := readings.count(None):
            yield InputError(f"spans without a valid trace and span id: {invalid}", name, line)
        for piece, text in filter(None, readings):
            key = piece.trace, piece.id
            pieces[key], texts[key] = piece, text
            if piece.trace not in sources or piece.context_tokens:
                sources[piece.trace] = name.encode(errors="replace").decode()

    for span_task in assemble(pieces.values()).span_tasks:
        if built := build_transcript(
            span_task, lambda piece: texts[piece.trace, piece.id], FINISHING_TOOLS
        ):
            origin = span_task.origin(
                Via.FILE, id_of(span_task.parent) if span_task.parent else None
            )
            origin.conversation = span_task.labels.get("session")
            origin.source = sources[span_task.last.piece.trace]
            yield LoggedConversation(
                span_task.conversation_id,
                built.transcript,
                origin,
                time=as_time(span_task.last.piece.end),
                task_id=partial(_task_id, id_of(span_task), len(built.transcript.steps)),
                is_one_task=span_task.kind is TaskKind.AUXILIARY,
            )


def _task_id(live_id: str, length: int, task: Transcript) -> str:
    """The receiver's id, unless the user's own finishing tools cut the task shorter."""
    return live_id if len(task.steps) == length else stable_id(live_id, task.start)


def _batches(data: bytes) -> Iterator[tuple[int | None, list[Record] | str]]:
    """The records of each request in a file, or what is wrong with it, and its line."""
    if json_opening(data) is None:
        try:
            yield from ((None, _protobuf_records(message)) for message in _messages(data))
        except ValueError as error:
            yield None, _cause(error)
        return
    chunks = (data[at : at + (1 << 20)] for at in range(0, len(data), 1 << 20))
    for scanned in Scanner(decode_chunks(chunks)):
        try:
            yield scanned.line, scanned.fault or _listed(decode_saved(scanned.value))
        except ValueError as error:
            yield scanned.line, _cause(error)


def _listed(records: Iterable[Record]) -> list[Record]:
    listed = list(islice(records, MAX_RECORDS + 1))
    if len(listed) > MAX_RECORDS:
        raise TooLargeError(f"over {MAX_RECORDS:,} records")
    return listed


def _cause(error: ValueError) -> str:
    return f"a request is {error}: split it" if isinstance(error, TooLargeError) else str(error)


def _messages(data: bytes) -> Iterator[bytes]:
    """One request, or the collector's file of requests, each after its length."""
    if data.startswith(b"\n"):
        yield data
        return
    at = 0
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start])
        if at > len(data):
            raise ValueError("not OTLP in protobuf, or cut short")
        yield data[start:at]


def _protobuf_records(message: bytes) -> list[Record]:
    """Nothing in a request says which signal it holds, but only spans parse with their ids."""
    try:
        spans = _listed(decode_protobuf(message, OtlpSignal.TRACES))
    except TooLargeError:
        raise
    except ValueError:
        spans = []
    if any(isinstance(span, Span) and span.trace_id and span.span_id for span in spans):
        return spans
    try:
        return _listed(decode_protobuf(message, OtlpSignal.LOGS))
    except TooLargeError:
        raise
    except ValueError:
        raise ValueError("not OTLP traces or logs in protobuf, or cut short") from None
