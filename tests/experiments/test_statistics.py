from pathlib import Path

import numpy as np
import pytest

from benchmarks.experiments.calibration import claims_by_chance
from benchmarks.experiments.planted import run_planted
from offline_eval.analysis.compare import compare_scores
from offline_eval.analysis.gate import gate_scores
from offline_eval.analysis.score_files import read_scores
from offline_eval.analysis.sentences import change_range
from offline_eval.analysis.statistics import compare, critical_t, holm, tasks_needed, two_sided_p
from offline_eval.spec import Primary
from sidecar.errors import InputError
from tests.experiments.helpers import LABELS

CLEAN = "task,arm,score\na,A,0.5\na,A,1\na,B,0.25\nb,A,1\nb,B,0\n"
T_11 = 2.200985160091638


def scores(text, encoding="utf-8"):
    Path("s.csv").write_bytes(text.encode(encoding))
    return read_scores(Path("s.csv"))


def by_arm(**arms):
    rows = (f"t{n},{arm},{score}" for arm, each in arms.items() for n, score in enumerate(each))
    return scores("\n".join(["task,arm,score", *rows]))


def test_the_paired_t_and_fiellers_interval():
    random = np.random.default_rng(1)
    x = random.uniform(0.4, 1, 12)
    y = x * random.uniform(0.3, 1.1, 12)
    result = compare(x, y)
    half = T_11 * np.std(x - y, ddof=1) / 12**0.5
    assert result.difference_interval == pytest.approx((x - y).mean() + np.array([-half, half]))
    for decline in result.relative_decline_interval:
        rest = y - (1 - decline) * x
        assert abs(rest.mean()) == pytest.approx(T_11 * np.std(rest, ddof=1) / 12**0.5)
    assert compare(x, y, [3] * 12).p_value == pytest.approx(result.p_value)


def test_rare_differences_get_the_floor_and_an_unsure_control_no_ratio():
    result = compare([1] + [0] * 99, [0] * 100)
    assert result.difference_interval == pytest.approx((0.01 - 0.037, 0.01 + 0.037))
    assert result.relative_decline_interval is None
    assert compare([0.5] * 20, [0] * 20).relative_decline_interval == pytest.approx((0.63, 1))
    assert compare([1, 1], [1, 1]).p_value == 1
    assert compare([1], [0]).difference_interval is None


def test_weights_move_the_mean():
    assert compare([1, 0, 0], [0, 0, 0], [8, 1, 1]).difference == pytest.approx(0.8)


def test_an_interval_has_width_even_where_every_task_flips():
    assert compare([1] * 37, [0] * 37).difference_interval[0] == pytest.approx(0.9)


def test_holm_and_the_sample_size():
    assert holm([0.01, 0.04, 0.03], [1, 1, 1]) == pytest.approx([0.03, 0.06, 0.06])
    assert holm([0.02, 0.03], [0.8, 0.2]) == pytest.approx([0.025, 0.03])
    assert tasks_needed(0.2, 0.05) == 128


def test_chance_is_seldom_claimed():
    assert claims_by_chance({"label": LABELS}, tasks=12, repeats=2, experiments=100) <= 0.08


def test_a_planted_gap_is_recovered(tmp_path):
    results = run_planted(tmp_path, "label_sensitive", 50, 3, vary={"label": LABELS})
    finding = results.findings[0]
    assert finding.significant
    assert finding.difference_interval[0] < 0.06 < finding.difference_interval[1]
    assert finding.relative_decline_interval[0] < 0.375 < finding.relative_decline_interval[1]


def test_an_effect_is_the_labels_only_if_the_placebo_lacks_it():
    high, low = [0.8, 0.9] * 6, [0.5, 0.4] * 6
    table = by_arm(a=high, b=low, same=low[::-1], unharmed=high[::-1])
    assert compare_scores(table, "a", "b", "unharmed").label_specific
    result = compare_scores(table, "a", "b", "same")
    assert (result.significant, result.label_specific) == (True, False)
    assert "any label may do this" in result.sentence


def test_scores_in_their_own_units_are_held_against_the_placebo_too():
    table = by_arm(a=[80, 90] * 6, b=[50, 40] * 6, same=[40, 50] * 6)
    assert "any label may do this" in compare_scores(table, "a", "b", "same").sentence


def test_the_gate_does_not_pass_a_treatment_that_skipped_tasks():
    table = by_arm(control=[0.8] * 30, treatment=[0.79, 0.81] * 10)
    checks = gate_scores(table.path, Primary()).checks
    assert [check.verdict for check in checks] == ["pass", "inconclusive"]
    assert "33.3% have none with treatment" in checks[1].sentence


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ((-1.2, -0.877), "87.7 to 100.0 points better"),
        ((0.02, 0.1), "2.0 to 10.0 points worse"),
        ((-0.03, 0.05), "between 3.0 points better and 5.0 worse"),
    ],
)
def test_an_interval_is_told_in_words_and_without_signs(loss, words):
    assert change_range(loss, "better", "worse") == words


def test_too_little_says_so():
    few = compare_scores(by_arm(a=[1] * 4, b=[0] * 4), "a", "b")
    assert few.sentence.endswith("could be chance with 4 tasks.")
    assert compare_scores(scores(CLEAN), "A", "B").sentence.startswith("Not enough data")


@pytest.mark.parametrize(
    ("treatment", "verdict"),
    [([0.79, 0.81] * 10, "pass"), ([0.6, 0.62] * 10, "fail"), ([0.6, 0.9] * 10, "inconclusive")],
)
def test_the_gate_has_three_verdicts(treatment, verdict):
    table = by_arm(control=[0.8] * 20, treatment=treatment)
    assert gate_scores(table.path, Primary()).verdict == verdict


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        f"```csv\n{CLEAN}```".replace("b,B,0", "\x1b[32mb\x1b[0m,Ｂ.,０"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("task\tarm", "Task \tARM"),
        "Scores, May\n\n" + CLEAN.replace("0.25", "25%").replace("b,B", "b, b ") + "c,A,\n,,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_ordinary_file_reads_like_a_clean_one(text, encoding):
    assert scores(text, encoding).arms == scores(CLEAN).arms


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,A,high", "isn't a number"),
        ("c,A,0,5", "4 field"),
        (",A,1", "empty"),
        ("c,A,inf", "isn't"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    with pytest.raises(InputError, match=f"s.csv, line 7: .*{cause}"):
        scores(CLEAN + row)


@pytest.mark.parametrize(
    ("degrees", "critical", "p_of_small_t", "p_of_large_t"),
    [
        (1, 12.706204736174694, 0.8144528418445154, 0.10513691342250688),
        (1.5, 6.016663104427929, 0.8004721968035851, 0.05020245677632479),
        (2, 4.302652729749462, 0.7924856608401776, 0.02667147321542477),
        (4.37, 2.6861481000408847, 0.7779132432396583, 0.00291166648878084),
        (29, 2.045229642132703, 0.7663170933289678, 1.5927908426174689e-06),
        (999.5, 1.9623402703838457, 0.7642395353529214, 2.755818864487947e-09),
        (1000000.0, 1.959966356814107, 0.7641772179789942, 1.97384981235443e-09),
    ],
)
def test_students_t_agrees_with_scipy(degrees, critical, p_of_small_t, p_of_large_t):
    """The values are those of SciPy 1.17's `stdtrit` and `stdtr`."""
    found = critical_t(degrees), two_sided_p(0.3, degrees), two_sided_p(-6, degrees)
    assert found == pytest.approx((critical, p_of_small_t, p_of_large_t), rel=1e-10, abs=0)


def test_the_ends_of_students_t():
    assert (two_sided_p(0, 5), two_sided_p(1000, 1e7)) == (1, 0)
