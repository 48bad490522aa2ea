"""The fuzzers' checks, on their seeds with a few seeded edits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz import calls
from tests.providers.wire import Wire


@pytest.fixture(scope="module")
def shared_wire(tmp_path_factory):
    return Wire(tmp_path_factory.mktemp("wire"))


@st.composite
def edited(draw, target):
    seed = draw(st.sampled_from(calls.seeds(target)))
    start, end = sorted(draw(st.tuples(*[st.integers(0, len(seed))] * 2)))
    return seed[:start] + draw(st.binary(max_size=12)) + seed[end:]


@given(edited("sse"))
def test_streams(data):
    calls.check_sse(data)


@given(st.binary(min_size=4, max_size=30))
def test_requests_and_replies(shared_wire, data):
    calls.check_providers(data, shared_wire)


@given(edited("text"))
def test_text_tools(shared_wire, data):
    calls.check_text(data, shared_wire)


@given(edited("contract"))
def test_contracts(data):
    calls.check_contract(data)
