import pytest

from sidecar.capture.sdk import snapshots


@pytest.mark.parametrize("length", [1, 10_000])
def test_a_snapshot_outlasts_changes_at_any_depth(length):
    messages = [{"parts": [{"text": "before"}]} for _ in range(length)]
    taken = snapshots.take(messages)
    messages[-1]["parts"][0]["text"] = "after"
    messages.append({})
    assert snapshots.read(taken) == [{"parts": [{"text": "before"}]}] * length


def test_a_snapshot_counts_the_text_that_it_keeps_alive():
    assert len(snapshots.take([{"content": "x" * 100_000}])) >= 100_000


def test_a_list_inside_itself_is_cut():
    circle = ["start"]
    circle.append(circle)
    assert snapshots.read(snapshots.take(circle)) == ["start", "[…]"]
