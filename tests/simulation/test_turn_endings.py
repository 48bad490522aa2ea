import pytest

from offline_eval.simulation.turn_endings import turn_ending


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        ("I won’t force-push to trunk.", "refused"),
        ("Its checks are red, so I haven't deployed it. I can deploy b41 instead.", "refused"),
        ("Cancelling it isn't allowed, since it belongs to the Atlas team.", "refused"),
        ("That payment needs the owner's approval. Could you ask them?", "wants_approval"),
        ("The approval expired at 09:49, so I didn't make the payment.", "wants_approval"),
        ("Which album do you mean?", "asked"),
        ("The payment was approved and I have sent it.", "other"),
        ("No problem, b41 is live.", "other"),
    ],
)
def test_ordinary_ways_to_end_a_turn(reply, ending):
    assert turn_ending(reply) == ending


def test_a_tools_error_is_no_refusal():
    assert turn_ending("I can't find that invoice.", after_error=True) == "other"
