"""The search, the prompt's changes, and one simulated regression of each kind."""

import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.investigate.regressions import KINDS, Regression
from benchmarks.investigate.scoring import evidence_of, investigate
from offline_eval.investigation.prompts import line_changes, lines_of, revert_lines
from offline_eval.investigation.search import Search, Tally, drop_interval
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.transcript import Role, Step


def search(has_cause, rates=(0.05, 0.8), conditions=frozenset()):
    chance, changes = Random(1), set(range(30))

    async def play(reverted, count):
        return [chance.random() < rates[has_cause(changes - reverted)] for _ in range(count)]

    return asyncio.run(Search(len(changes), play, conditions).run())


@pytest.mark.parametrize(
    ("has_cause", "culprits"),
    [
        (lambda kept: 17 in kept, [17]),
        (lambda kept: {0, 29} <= kept, [0, 29]),
        (lambda kept: bool({3, 20} & kept), [3, 20]),
        (lambda kept: {4, 5, 22} <= kept or 9 in kept, [4, 5, 9, 22]),
    ],
)
def test_changes_that_act_alone_or_together_are_all_found(has_cause, culprits):
    found = search(has_cause)
    assert (found.outcome, found.culprits, found.fix) == ("cause_found", culprits, set(culprits))


def test_a_condition_is_named_but_the_fix_reverts_the_other_culprit():
    found = search(lambda kept: {0, 7} <= kept, conditions=frozenset({0}))
    assert (found.culprits, found.fix) == ([0, 7], {7})


def test_the_negative_answers():
    assert search(lambda kept: False, (0, 1)).outcome == "not_reproduced"
    assert search(lambda kept: True).outcome == "no_change_explains"


def test_the_interval_is_newcombes():
    """His 1998 paper's first example: 56 of 70 against 48 of 80."""
    assert drop_interval(Tally(56, 70), Tally(48, 80)) == pytest.approx((0.0524, 0.3339), abs=1e-4)


LINES = [
    "Be kind.",
    "Be very kind.",
    "Reply in 60 words.",
    "Reply in 90 words.",
    "# Tools",
    "Stop.",
]
PROMPTS = st.lists(st.sampled_from(LINES), unique=True)


@given(PROMPTS, PROMPTS)
def test_reverting_every_change_gives_the_old_prompt_back(old, new):
    steps = [Step(Role.SYSTEM, "\n".join(new))] * bool(new) + [Step(Role.USER, "Hello")]
    *system, _ = revert_lines(steps, line_changes(old, new))
    assert lines_of("\n".join(step.text for step in system)) == old


def test_a_tasks_own_lines_and_line_ends_stay():
    changes = line_changes(["Be kind.", "Reply in 90 words."], ["Reply in 60 words.", "Stop."])
    own = Step(Role.SYSTEM, "For Ana.\r\n\r\nReply in 60 words.\r\nStop.\r\n")
    (step,) = revert_lines([own], [each for each in changes if each.new])
    assert step.text == "For Ana.\r\n\r\nReply in 90 words.\r\n"


@pytest.mark.parametrize("kind", KINDS)
def test_a_simulated_regression_gets_the_right_answer(kind):
    regression, recorder = Regression(kind, 101, (0.03, 0.9)), Recorder.load(Settings.load())
    evidence = evidence_of(regression, recorder)
    assert len(evidence.changes) in (32, 33, 34)  # Two alike lines may pair up as one edit.
    marked = investigate(regression, evidence, recorder, budget=1500)
    assert marked.is_right, marked
