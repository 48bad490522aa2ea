"""`drift COUNTS.csv`, on simulated counts."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from governance.features.drift.csv_file import read_counts
from governance.features.drift.csv_streams import detect
from governance.features.drift.scores import Sensitivity
from governance.features.drift.timestamps import moment
from sidecar.errors import InputError
from tests.support.processes import json_lines

START = datetime(2026, 3, 1, tzinfo=UTC)
CLEAN = "time,tasks,hits,agent\n2026-03-13T14:05:00Z,1200,3,a\n2026-03-14T00:00:00Z,7,0,a\n"


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "counts.csv").write_bytes(text.encode(encoding))
        return tmp_path / "counts.csv"

    return write


def rows(days, minutes, rate, labels="", tasks=100, start=0):
    rng = np.random.default_rng([days, minutes, len(labels)])
    ages = (timedelta(minutes=m) for m in range(start * 1440, days * 1440, minutes))
    return "".join(
        f"{START + age:%Y-%m-%dT%H:%M:%SZ},{tasks},{rng.binomial(tasks, rate(age.days))}{labels}\n"
        for age in ages
    )


def contents(counts):
    agents = [counts.labels[index].agent for index in counts.label]
    return agents, counts.time.tolist(), counts.tasks.tolist(), counts.hits.tolist()


def test_the_command_prints_a_row_for_each_incident(file):
    text = "time,tasks,hits,agent,category,context_bucket\n" + "".join(
        [
            rows(8, 5, lambda day: 0.05, ",quiet,x,short", 10),
            rows(8, 5, lambda day: 0.05, ",support,x,short", 10),
            rows(8, 5, lambda day: 0.4 if day >= 7 else 0.05, ",support,x,long", 10),
        ]
    )
    (row,) = json_lines("drift", file(text))
    assert (row["agent"], row["direction"]) == ("support", "up")
    assert (row["category"], row["context_bucket"]) == (None, "long")
    assert row["changed_at"] == "2026-03-08T00:00:00Z" < row["opened_at"] < "2026-03-08T01"


@pytest.mark.parametrize(("minutes", "days"), [(1, 4), (7, 4), (60, 8), (1440, 30)])
def test_other_bucket_widths_work(file, minutes, days):
    onset = days * 3 // 4
    text = "time,tasks,hits\n" + rows(days, minutes, lambda day: 0.1 if day >= onset else 0.3)
    (found,) = detect(read_counts(file(text)), Sensitivity(), fleet=False).found
    assert found.change.direction == -1
    assert abs(moment(found.change.changed_at) - START - timedelta(onset)) < timedelta(minutes=11)


def test_a_new_model_is_compared_with_the_one_before(file):
    old, new = rows(3, 60, lambda day: 0.05, ",m1"), rows(4, 60, lambda day: 0.3, ",m2", start=3)
    counts = read_counts(file(f"time,tasks,hits,model\n{new}{old}"))
    (found,) = detect(counts, Sensitivity(), fleet=False).found
    assert (found.labels.model, found.previous_model) == ("m2", "m1")


def test_a_fleet_shares_one_budget(file):
    moving = rows(10, 60, lambda day: 0.08 if day >= 7 else 0.05, ",moving")
    others = "".join(f"2026-03-01,1,0,agent{number}\n" for number in range(200))
    counts = read_counts(file(f"time,tasks,hits,agent\n{moving}{others}"))
    alone, shared = (detect(counts, Sensitivity(), fleet=fleet) for fleet in (False, True))
    assert alone.found[0].change.opened_at < shared.found[0].change.opened_at
    assert len(shared.learning) == 200


def test_simulated_runs_in_minutes_are_streams_of_their_own(file):
    counts = read_counts(file("scenario,run,minute,tasks,hits\ns,0,0,1,0\ns,1,5,1,0\n"))
    assert counts.time.tolist() == [0, 300]
    assert detect(counts, Sensitivity(), fleet=False).streams == 2


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("agent\n", "agent\nUTC,count,count,-\n").replace("0,a", "0,A."),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1200", "1.200"),
        CLEAN.replace(",", "\t").replace("1200", "1200.0"),
        "Weekly export, all agents\n\n" + CLEAN.replace("time,tasks", " Time (UTC) ,TASKS"),
        CLEAN.replace("a\n", "a,,\n,,,\n") + "Total,1207,3,\n" + CLEAN.partition("\n")[0],
        CLEAN.replace("1200", '"1,200"').replace("T14:05:00Z", " 15:05+01:00"),
        "time,tasks,hits,agent\n3/13/2026 2:05 PM,1200,3,a\n3/14/26,7,0,a\n",
        "time,tasks,hits,agent\n13.03.2026 14:05,1200,3,a\n14 Mar 2026,7,0,a\n",
        "time,tasks,hits,agent\nMar 13 2026 3:05 PM GMT+1,1200,3,a\n2026/3/14,7,0,a\n",
        "agent,note,hits,tasks,timestamp\na,x,3,1200,1773410700\n a ,y,0,7,1773446400000\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_ordinary_file_reads_like_a_clean_one(file, text, encoding):
    assert contents(read_counts(file(text, encoding))) == contents(read_counts(file(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no header"),
        ("time,tasks,hits\n", "no counts"),
        ("time,tasks,errors\n", "line 1: has no column named hits"),
        ("time,tasks,hits,Hits\n", "two columns named hits"),
        (CLEAN.replace(",7,0", ",7,9"), r"line 3: hits \(9\) can't be more than tasks \(7\)"),
        (CLEAN.replace(",7,", ",-7,"), "line 3: tasks: must be a whole number"),
        (CLEAN.replace(",3,", ",0.5,"), "line 2: hits: must be a whole number"),
        (CLEAN.replace(",3,", ",,"), "line 2: hits: must be a whole number"),
        (CLEAN.replace("1200", "1,200"), "line 2: has 5 fields, and the header 4"),
        (CLEAN.replace("1200", "12.000"), "two ways"),
        (CLEAN.replace("2026-03-14T00:00:00Z", "soon"), "line 3: time: 'soon' isn't a time"),
        ("time,tasks,hits\n01/02/2026,1,0\n", "the day or the month first"),
        ("time,tasks,hits\n13/02/2026,1,0\n02/14/2026,1,0\n", "line 3: .*isn't a time"),
        ("time,tasks,hits\n14:05 01/02/2026,1,0\n", "the day or the month first"),
        ("time,tasks,hits\n01 02 2026,1,0\n", "isn't a time"),
        ("time,tasks,hits\n2026-13-01,1,0\n", "isn't a time"),
        ("time,tasks,hits\n1 March,1,0\n", "isn't a time"),
        ("time,tasks,hits\nMar 1 2026 9:00 CST,1,0\n", "isn't a time"),
        ("time,tasks,hits\n46000,1,0\n", "isn't a date"),
        ("time,tasks,hits\n" + rows(70, 7 * 1440, lambda day: 0.1), "7 days apart"),
        (CLEAN + "1970-01-01,1,0,a\n2199-01-01,1,0,a\n", "too long"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(file, text, message):
    with pytest.raises(InputError, match=f"counts.csv.*{message}"):
        detect(read_counts(file(text)), Sensitivity(), fleet=False)
