import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.logs import read, write
from tests.files.tool_logs import TOOL_LOGS
from tests.fuzz.readers import check, places


@given(st.binary(min_size=3, max_size=12))
def test_an_edited_log_gives_tasks_or_clear_errors(tmp_path, edits):
    check(b"\1" + edits, tmp_path)


@pytest.mark.parametrize("name", TOOL_LOGS)
def test_a_field_of_the_wrong_type_gives_tasks_or_clear_errors(tmp_path, name):
    records = json.loads(json.dumps(TOOL_LOGS[name]))
    for holder, key in list(places(records)):
        right = holder[key]
        for holder[key] in (None, 7, [{}] if isinstance(right, dict) else {"a": []}):
            _, errors = read(write(tmp_path / "log.json", *records))
            assert [error for error in errors if not error.line] == []
        holder[key] = right
