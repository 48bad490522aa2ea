from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.readers import check


@given(st.binary(min_size=3, max_size=12))
def test_an_edited_log_gives_tasks_or_clear_errors(tmp_path, edits):
    check(b"\1" + edits, tmp_path)
