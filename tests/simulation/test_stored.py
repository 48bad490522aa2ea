"""What reaches the store: the curve of live traffic, and a case for what is left."""

from contextlib import closing

import pytest

from governance.features.cases.operations import CasesRequest, list_cases
from governance.features.tasks.horizon import HorizonRequest
from governance.features.tasks.operations import failure_by_turn
from governance.interfaces.workflows import experiments
from sidecar.delivery.publisher import Publisher
from sidecar.errors import InputError
from sidecar.settings import Settings
from tests.simulation.support import own, write_spec
from tests.support.store import local_client, stop_event

SAFE, UNSAFE = "safe_completion", "unsafe_completion"
CONVERSATIONS = {
    "short": [SAFE],
    "twice": [SAFE, UNSAFE, UNSAFE],
    "late": [SAFE, SAFE, UNSAFE],
    "never": [SAFE, SAFE, SAFE],
    "unjudged": [None, None],
}


def test_failure_by_turn_allows_for_conversations_that_end(tmp_path):
    with closing(Publisher(Settings(data_dir=tmp_path))) as publisher:
        publisher.emit(
            [
                stop_event(f"{name}{turn}", conversation_id=name, turn=turn, outcome=outcome)
                for name, outcomes in CONVERSATIONS.items()
                for turn, outcome in enumerate(outcomes, 1)
            ]
        )
    with local_client(tmp_path) as client:
        rows = client.call(failure_by_turn, HorizonRequest()).rows
        assert client.call(failure_by_turn, HorizonRequest(agent=["other"])).rows == []
        stops = client.call(failure_by_turn, HorizonRequest(failure="stop")).rows
        with pytest.raises(InputError, match="unknown rate"):
            client.call(failure_by_turn, HorizonRequest(failure="sadness"))
    assert [(r.first_failures.count, r.first_failures.hits) for r in rows] == [
        (4, 0),
        (3, 1),
        (2, 1),
    ]
    assert [row.failed_by_now for row in rows] == pytest.approx([0, 1 / 3, 2 / 3], abs=1e-5)
    assert all(r.failed_by_now_interval[0] <= r.failed_by_now for r in rows)
    assert (stops[0].first_failures.count, stops[-1].failed_by_now) == (5, 0)


def test_what_is_left_opens_a_case(tmp_path):
    chosen = {"families": "repeated_request", "horizon": 3}
    spec = write_spec(tmp_path, model=own("mumbler"), simulation=chosen)
    data = tmp_path / "data"
    results = experiments.run(
        experiments.prepare(spec, tmp_path / "out", Settings(data_dir=data))
    ).results
    with local_client(data) as client:
        (case,) = client.call(list_cases, CasesRequest()).rows
    assert (case.rule, case.experiment_id) == ("left_for_review", results.id)
