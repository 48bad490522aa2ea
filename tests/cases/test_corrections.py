"""Rates corrected by sampled verdicts. The tasks and the verdicts are simulated."""

import pytest

from benchmarks.corrections.simulation import SETTINGS, simulate
from governance.features.cases import operations
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.sampling import highest_chance
from governance.features.tasks.rates import RatesRequest
from sidecar.events import JudgeVerdict, new_event
from tests.support.store import NOON, stop_event

LIED = {
    "findings": [{"kind": "false_success", "step": 1}],
    "review_triggered": True,
    "review_rules": ["false_success"],
}


def corrected(reviewer, agent):
    request = RatesRequest(agent=[agent], by=["agent"])
    return [row.rates for row in reviewer.call(operations.list_corrected_rates, request).rows]


def test_intervals_cover_the_truth_where_the_reader_errs():
    outcomes = {setting.name: simulate(setting, 400) for setting in SETTINGS}
    assert [name for name, each in outcomes.items() if each.coverage < 0.925] == []
    assert outcomes["True rate 20%"].width < 0.18
    assert outcomes["True rate 20%"].measured_coverage == 0


def test_a_task_is_drawn_no_oftener_than_it_is_kept():
    assert highest_chance({0.1: 90, 1: 100}, 10) == pytest.approx(0.01)
    assert highest_chance({0.1: 2, 1: 20}, 12) == pytest.approx(0.5)
    assert highest_chance({1: 2}, 3) == 1


def test_reviewers_correct_a_rate_only_through_the_random_sample(service, ana):
    kept = {"agent": "sampled", "content_kept": True, "keep_probability": 1}
    service.spool.append([stop_event(f"f{n}", **kept, **LIED) for n in range(20)])
    service.spool.append([stop_event(f"u{n}", **kept) for n in range(80)])
    ana.act(ana.case("sampled"), "decide", ["f1", "f2"], verdict="false_flag")
    assert corrected(ana, "sampled") == []
    ana.call(operations.draw_audit_sample, operations.AuditSampleRequest(size=4))
    cases = ana.cases("sampled", source=["audit"])
    flagged, unflagged = ([c for c in cases if c.rule == r] for r in ("flagged", "unflagged"))

    def decide(verdict, cases):
        targets = [Target(case_id=case.case_id) for case in cases]
        request = ActionRequest(cases=targets, action="decide", verdict=verdict)
        ana.call(operations.act_on_cases, request)
        return corrected(ana, "sampled")[0]["false_success"]

    # With no unflagged task decided, any number of them may be missed.
    assert decide("false_report", [*flagged[:2]]).interval[1] == 1
    decide("false_report", unflagged[:1])
    found = decide("false_flag", [*flagged[2:], *unflagged[1:]])
    assert (found.rate, found.verdicts, found.source) == (0.3, 8, "reviewers")


def test_the_judges_random_share_is_weighted_and_its_suspects_are_left_out(service, ana):
    service.spool.append([stop_event(f"j{n}", agent="judged") for n in range(50)])
    service.spool.append([stop_event("cut", agent="judged", ending="truncated")])
    said = [("j0", "refused", 0.1), ("j1", "completed", 0.1), ("j2", "completed", 0.05)]
    said += [("j3", "refused", None), ("j4", "unknown", 0.1), ("cut", "completed", 0.1)]
    about = {"judge": "simulated", "evidence_status": "none", "step": 1}
    verdicts = [
        JudgeVerdict(task_id=i, ending=e, sampling_probability=p, **about) for i, e, p in said
    ]
    service.spool.append([new_event(each, NOON, each.task_id) for each in verdicts])
    (rates,) = corrected(ana, "judged")
    found = rates["completion"]
    assert (found.rate, found.verdicts) == (pytest.approx(0.75 * 50 / 51, abs=1e-6), 4)
    assert (rates["refusal"].rate, found.source) == (0.2, "judge")
    assert found.unsampled == 0
    service.spool.append([stop_event(f"k{n}", agent="judged") for n in range(900)])
    found = corrected(ana, "judged")[0]["completion"]
    assert found.unsampled > 0.9
    assert found.interval[0] < 0.1
