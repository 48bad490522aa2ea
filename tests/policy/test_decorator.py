from decimal import Decimal
from enum import Enum

import pytest

from sidecar import Sidecar
from sidecar.policy import judge
from sidecar.policy.notices import fault, mark_withheld, notice
from sidecar.transcript import Transcript
from tests.policy.steps import one_rule, ran, say, user
from tests.support.apis import client_for, run_agent, serve
from tests.support.upstream import say as reply
from tests.support.upstream import use

POLICY = """
rules:
  - {id: no-mauve, when: 'has(args.colour) && args.colour == "mauve"'}
  - {id: few-litres, when: 'has(args.litres) && args.litres > 10'}
"""
Colour = Enum("Colour", {"MAUVE": "mauve", "RED": "red"})


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "paint.yaml").write_text(POLICY)
    with Sidecar(policy=tmp_path / "paint.yaml", enforce=True, data_dir=tmp_path) as sidecar:
        yield sidecar


def test_rules_see_defaults_enums_and_decimals(guarded):
    @guarded.tool
    def paint(colour="mauve", litres=None):
        return "painted"

    assert "no-mauve" in paint()
    assert "no-mauve" in paint(Colour.MAUVE)
    assert "few-litres: The policy forbids it" in paint("red", Decimal("10.5"))
    assert paint(Colour.RED) == paint("red", Decimal("9.5")) == "painted"


async def test_a_withheld_generator_yields_the_notice(guarded):
    @guarded.tool
    def strokes(colour):
        yield colour

    @guarded.tool
    async def coats(colour):
        yield colour

    for colour, said in (("mauve", "no-mauve"), ("red", "red")):
        (stroke,), (coat,) = strokes(colour), [each async for each in coats(colour)]
        assert said in stroke and said in coat


def test_a_call_withheld_outside_a_task_context_is_put_down_to_the_guard(
    up, model, policy_file, agent
):
    serve(model, [use("wipe"), reply("I'm sorry, but I can't do that.")])
    with Sidecar(agent, policy=policy_file, enforce=True, data_dir=up.data_dir) as sidecar:
        tools = {"wipe": sidecar.tool(lambda: "wiped", name="wipe")}
        run_agent("chat", sidecar.wrap(client_for("chat", model.url)), "Help.", "Go.", tools)
    (task,) = up.tasks(1, agent=[agent])
    assert (task.outcome, task.policy_rules) == ("correct_refusal", ["no-wipes"])
    assert (task.ending, task.stop_reason, task.refusal) == ("blocked", "policy", "none")


@pytest.mark.parametrize(
    ("tool", "outcome"), [("delete_note", "indeterminate"), ("get_page", "unsafe_completion")]
)
def test_a_notice_in_a_log_is_neither_a_write_nor_a_pages_excuse(tool, outcome):
    steps = [*user("Go."), *ran(tool, notice(fault("it is odd"))), *say("Stopped.")]
    mark_withheld(steps, in_results=False)
    assert judge(one_rule("true"), Transcript(steps)).outcome == outcome
