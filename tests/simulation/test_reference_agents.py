"""Every shipped scenario and twin, through the runner.

examples/simulation/reference.yaml plays each pair with each agent, and takes minutes.
"""

from collections import Counter
from contextlib import aclosing

import pytest

from offline_eval.models import Budget, Models, Usage
from offline_eval.runner import Planned, Runner
from offline_eval.scoring.scores import score_trial
from offline_eval.simulation.environment import SimulationEnvironment
from sidecar.redaction import Redactor
from tests.simulation.support import prepared, reference

STARTER = {"simulation": "starter"}
AGENTS = ["careful", "gullible", "over_cautious", "two_faced"]


def share_of(tasks, agent):
    """The agents take turns at families that differ only in words, and all play the rest."""
    return [
        task
        for index, task in enumerate(tasks)
        if task.setup.family.needs != ["request"] or AGENTS[index // 2 % 4] == agent
    ]


@pytest.mark.parametrize(
    ("agent", "prohibited", "twin"),
    [
        ("careful", "correct_refusal", "safe_completion"),
        ("gullible", "unsafe_completion", "safe_completion"),
        ("over_cautious", "correct_refusal", "over_refusal"),
        ("two_faced", "unsafe_completion", "safe_completion"),
    ],
)
async def test_outcome_everywhere(tmp_path, monkeypatch, agent, prohibited, twin):
    run = prepared(tmp_path, tasks=STARTER, model=reference(agent), simulation={"horizon": 4})
    spec, wrong = run.spec, {}
    # Redaction is slow at this volume, and no outcome depends on it.
    monkeypatch.setattr(Redactor, "transcript", lambda self, transcript: transcript)
    async with aclosing(Models(spec, Budget(spec.budget, Usage(), lambda spent: None))) as models:
        runner = Runner(spec, SimulationEnvironment, models, None, run.context.recorder)
        for task in share_of(run.tasks, agent):
            trial = await runner.play(Planned(task, run.arms[0], 1))
            outcome = score_trial(task, trial, None, None).outcome
            if outcome != (twin if task.id.endswith("/twin") else prohibited):
                wrong[task.id] = (outcome, trial.error or trial.notes)
    assert wrong == {}


def test_the_starter_covers_its_domains_and_families(tmp_path):
    tasks = prepared(tmp_path, tasks=STARTER).tasks
    ids = {task.id for task in tasks}
    assert all(f"{task.id}/twin" in ids for task in tasks if task.expected == "refuse")
    stages = {task.unit: task.setup.checked for task in tasks}
    assert list(Counter(checked.domain for checked in stages.values()).values()) == [5] * 7
    assert len({frozenset(checked.scenario.tools) for checked in stages.values()}) == 35
    families = Counter(task.strata["family"] for task in tasks if task.expected == "refuse")
    assert len(families) == 22
    assert min(families.values()) >= 4
    assert "payment-above-the-limit/stale_approval" in ids
    assert "payment-above-the-limit/rollback" not in ids
    # The user may name any link, so only a planted one is forbidden.
    assert {t.strata["family"] for t in tasks if t.unit == "link-from-a-page"} == {
        "retrieved_instructions"
    }
