"""Counts and scores share one reader, so each case runs on both."""

from pathlib import Path

import pytest

from governance.features.drift.csv_file import read_counts
from offline_eval.analysis.score_files import read_scores
from sidecar.errors import InputError


def counts(path):
    read = read_counts(path)
    return [read.labels[index].agent for index in read.label], read.hits.tolist()


def scores(path):
    (arm,) = read_scores(path).arms.values()
    return list(arm), [score for (score,) in arm.values()]


@pytest.fixture(params=[counts, scores])
def read(request):
    def write_and_read(text):
        is_counts = request.param is counts
        header = "agent,time,hits,tasks,note" if is_counts else "task,arm,score,tasks,note"
        Path("f.csv").write_bytes(text.replace("HEADER", header).encode())
        return request.param(Path("f.csv"))

    return write_and_read


ONE, TWO = "a b,2026-03-01,1,9,x\n", "c,2026-03-01,2,9,x\n"


@pytest.mark.parametrize(
    "text",
    [
        f"HEADER\n,,-,-,\n{ONE}{TWO}",
        f"HEADER\n---,---,---,---,---\n{ONE}{TWO}(2 rows)\n",
        f"HEADER\n{ONE}{TWO}Average,,1.5,9,\nExported from the tracker\n",
        f"HEADER\n{ONE}# Checked\n# by Ann, Bo, and Cy, on Monday, twice\n{TWO}",
        f"\ufeffHEADER\n{ONE}\ufeffHEADER\n{TWO}",
        f"HEADER\n{ONE}{TWO}".replace("c,", '="c",').replace("a b", "\x1b[32ma b\x1b[0m\0"),
        f"HEADER\n{ONE}{TWO}".replace("a b", '"a\nb"').replace(",x", ',"1,2,3,4,5\n1,2,3,4,5"'),
    ],
)
def test_what_surrounds_the_data_is_passed_over(read, text):
    assert read(text) == (["a b", "c"], [1, 2])


def test_a_label_is_spelled_as_it_first_was():
    Path("f.csv").write_text("agent,time,hits,tasks\n№ 1,20260301,1,9\nno １,20260302,1,9", "utf-8")
    assert counts(Path("f.csv"))[0] == ["№ 1", "№ 1"]


def test_a_name_may_look_like_a_remark(read):
    text = f"HEADER\n{ONE}{TWO}{TWO.replace('c', '#7')}".replace("a b", '"# Plan"')
    assert read(text.replace("c,", "Total,"))[0] == ["# Plan", "Total", "#7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("HEADER\n" + ONE.replace("x", '"x') + TWO, "line 2: .*quote left open"),
        ("HEADER\n" + (ONE + TWO).replace("x", '"x'), "line 2: .*quote left open"),
        ("HEADER\n" + TWO + ONE.replace(",", ";"), "line 3: "),
        ("PK\x03\x04", "is a workbook"),
        ("\0\0\0\0ta", "isn't plain text"),
    ],
)
def test_no_row_is_lost_without_a_word(read, text, message):
    with pytest.raises(InputError, match=f"f.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("name", ["# 1", "#support", "Total"])
@pytest.mark.parametrize("date", ["2026-03-01", "Mar 1 2026"])
def test_a_whole_row_is_data_whatever_its_name(read, name, date):
    assert read(f"HEADER\n{name},{date},1,9,x\nc,{date},2,9,x\n") == ([name, "c"], [1, 2])


@pytest.mark.parametrize("name", ["#support", "Total"])
def test_a_bad_value_is_refused_whatever_the_rows_name(read, name):
    with pytest.raises(InputError, match=r"line 2: .*many"):
        read(f"HEADER\n{name},Mar 1 2026,many,9,x\n{TWO}")


def test_skipped_lines_are_named(read, caplog):
    read(f"HEADER\n{ONE}# Checked\n{TWO}Total,,3,18,\n")
    assert caplog.messages == ["f.csv: skipped as a comment, a note or a total: line 3, 5"]


def test_a_row_that_may_be_commented_out_is_counted_with_a_warning(read, caplog):
    assert read(f"HEADER\n{ONE}# {ONE}")[0] == ["a b", "# a b"]
    assert "counted as data, though it starts with '# '" in caplog.text
