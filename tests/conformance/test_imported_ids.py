"""An import skips the ids that the store has, so a log must give no id that 0.1.0 didn't give.

A worker's turn is the exception: 0.1.0 had no task for it, and its calls stay with its parent.
`ids-0.1.0.json` is what `imported_ids` returns with the code of 0.1.0.
"""

import json
from functools import partial
from pathlib import Path

import pytest

from sidecar.capture.files import read_tasks
from sidecar.task import FINISHING_TOOLS
from tests.conformance.ways_in import write_call_logs, write_otlp_files

WRITERS = {
    "call_log": write_call_logs,
    "otlp_file": write_otlp_files,
    "otlp_file_trace_per_call": partial(write_otlp_files, has_trace_per_call=True),
}


def imported_ids(way, folder):
    return {
        path.stem: [task.id for task in read_tasks([path], FINISHING_TOOLS) if not task.is_turn]
        for path in WRITERS[way](folder)
    }


@pytest.mark.parametrize("way", WRITERS)
def test_importing_again_what_the_first_release_imported_adds_nothing(way, tmp_path):
    stored = json.loads(Path(__file__).with_name("ids-0.1.0.json").read_text())[way]
    today = imported_ids(way, tmp_path)
    assert all(today[scenario] for scenario in stored)
    assert [name for name, ids in stored.items() if not set(today[name]) <= set(ids)] == []
