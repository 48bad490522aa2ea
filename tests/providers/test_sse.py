"""The one reader of server-sent events."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.providers.sse import DONE, EventReader, read_events

STREAM = b'\xef\xbb\xbfevent: a\ndata: {"n":\ndata:1}\n\n: note\n\ndata: {}\n\ndata: [DONE]'
EVENTS = [{"type": "a", "n": 1}, {}, DONE]


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(1, len(STREAM) - 1)))
def test_where_a_stream_is_cut_into_chunks_changes_nothing(line_end, cuts):
    data, reader, edges = STREAM.replace(b"\n", line_end), EventReader(strict=True), sorted(cuts)
    chunks = [data[start:end] for start, end in zip([0, *edges], [*edges, None], strict=True)]
    assert [*(event for chunk in chunks for event in reader.read(chunk)), *reader.end()] == EVENTS


@pytest.mark.parametrize("stray", [b'{"a": 1}', b"data: 2", b'data: {"cut'])
def test_what_is_no_event_is_skipped_unless_the_reader_is_strict(stray):
    stream = stray + b"\n\ndata: {}\n\n"
    assert list(read_events(stream)) == [{}]
    with pytest.raises(ValueError):
        list(EventReader(strict=True).read(stream))
