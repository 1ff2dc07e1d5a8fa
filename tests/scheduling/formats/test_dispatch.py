"""Dispatch lists, charts and summaries."""

import csv
import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from tpuml import scheduling
from tpuml.core.store import shard_writer
from tpuml.scheduling import Problem, Task

EXAMPLES = Path(__file__).parents[3] / "examples"
CALENDAR = ["--begin", "2027-01-04", "--work", "Mon-Fri 08:00-16:00"]
ORDERS = [*CALENDAR, "--setups", EXAMPLES / "colours.csv", "--json"]


def rows_of(path):
    return {row["id"]: row for row in csv.DictReader(path.read_text().splitlines())}


def test_results_come_back_as_dates_and_say_what_limits_them(tpuml, write, tmp_path):
    table = write("t.csv", "job,step,machine,duration,due\nA,1,saw,5 d,2027-01-08\nA,2,mill,80 min,2027-01-08\n")
    [found] = tpuml("schedule", "solve", table, *CALENDAR, "--out", out := tmp_path / "plan.csv", "--json")
    assert out.read_text().splitlines() == [
        "id,start,end,job,machine,lateness",
        "A-1,2027-01-04 08:00,2027-01-08 16:00,A,saw,",
        "A-2,2027-01-11 08:00,2027-01-11 09:20,A,mill,1.333333",
    ]
    assert (found["unit"], found["finish"]) == ("hours", "2027-01-11 09:20")
    assert found["latest"] == pytest.approx({"A": 4 / 3})
    assert found["busiest"] == pytest.approx({"saw": 30 / 31, "mill": 1 / 31})


@pytest.mark.parametrize("name", ["plan.csv", "plan.xlsx"])
def test_no_stray_digits_and_text_stays_text(tmp_path, name):
    tasks = [Task("=1+1", 0.1, name="#N/A"), Task("# 2", 0.2, after="=1+1"), Task("007", 1, start=1 / 3)]
    schedule = scheduling.solve(Problem.from_tasks(tasks, {}), policy="critical-path")
    for _ in range(2):
        scheduling.write(schedule, path := tmp_path / name)
    assert scheduling.read_schedule(schedule.problem, path).legal
    if name == "plan.csv":
        assert path.read_text().splitlines()[1:3] == ["'=1+1,0,0.1,#N/A", "'# 2,0.1,0.3,"]
    else:
        sheet = openpyxl.load_workbook(path).active
        assert [(sheet[at].value, sheet[at].data_type) for at in ("A2", "D2", "A4", "C3")] == [
            ("=1+1", "s"),
            ("#N/A", "s"),
            ("007", "s"),
            (0.3, "n"),
        ]


def test_an_edited_list_is_judged_and_planned_from(tpuml, tmp_path):
    orders = EXAMPLES / "orders.csv"
    plan = tmp_path / "plan.xlsx"
    [solved] = tpuml("schedule", "solve", orders, *ORDERS, "--out", plan)
    assert tpuml("schedule", "score", orders, plan, *ORDERS)[0]["cost"] == solved["cost"]
    again = tmp_path / "again.csv"
    tpuml("schedule", "solve", orders, *ORDERS, "--start-from", plan, "--now", "2027-01-05 09:00", "--out", again)
    book = openpyxl.load_workbook(plan)
    rows = {row[0].value: row for row in book.active.iter_rows(min_row=2)}
    now = datetime.datetime(2027, 1, 5, 9)
    for name, row in rows_of(again).items():
        start = datetime.datetime.fromisoformat(row["start"])
        assert start == rows[name][1].value if rows[name][1].value < now else start >= now
    for name, machine, fault in (
        ("Stairs-20", "Mill", "start plus duration"),
        ("Gate-10", "Booth", "machine that it lacks"),
    ):
        cell = rows[name][5]
        cell.value = "Old mill" if cell.value == machine else machine
        book.save(plan)
        assert fault in str(tpuml("schedule", "score", orders, plan, *ORDERS, status=1)[0]["faults"])


def test_an_export_is_its_own_earlier_plan(tpuml, write, tmp_path):
    text = "ID,Duration,Start,Finish,Resource Names\n1,2 days,1/13/27,1/14/27,Crew\n2,1 day,1/5/27,1/5/27,Crew\n"
    path = write("export.csv", text)
    tpuml(
        "schedule",
        "solve",
        path,
        *CALENDAR,
        "--start-from",
        path,
        "--now",
        "1/6/27",
        "--out",
        out := tmp_path / "o.csv",
    )
    assert [row["start"] for row in rows_of(out).values()] == ["2027-01-05 08:00", "2027-01-06 08:00"]


def test_a_workbook_of_tasks_is_not_written_over(tpuml, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "duration"])
    book.save(path := tmp_path / "mine.xlsx")
    assert "is not a schedule" in tpuml("schedule", "solve", EXAMPLES / "pipeline.json", "--out", path, status=2)


def labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_a_shops_chart_names_each_job_and_explains_its_marks():
    problem = scheduling.read(EXAMPLES / "workshop.json")
    figure = scheduling.plot(scheduling.solve(problem, policy="critical-path"))
    assert labels(figure.axes[1]) == ["frame", "door", "lid"]
    assert {text.get_text() for text in figure.legends[0].get_texts()} == {"set-up", "break", "late", "due"}


def test_a_project_has_a_row_a_task_and_a_load_for_each_pool():
    tasks = [Task("a", 2, {"crew": 2}), Task("b", 1, {"crew": 1}), Task("done", 0, after=["a", "b"])]
    figure = scheduling.plot(scheduling.Schedule(Problem.from_tasks(tasks, {"crew": 3}), np.array([0.0, 0, 2])))
    rows, load = figure.axes
    assert (labels(rows), figure.legends[0].get_texts()[0].get_text()) == (["a", "b", "done"], "milestone")
    [area] = load.collections[0].get_paths()
    assert area.contains_points([(0.5, 2.9), (1.5, 2.1), (1.5, 1.9)]).tolist() == [True, False, True]


def test_a_continued_prepare_notices_changed_set_ups(tpuml, write, tmp_path, monkeypatch):
    def prepare(out, status=0):
        flags = *CALENDAR, "--setups", tmp_path / "s.csv", "--no-encodings", "--out", tmp_path / out
        tpuml("schedule", "prepare", EXAMPLES / "orders.csv", *flags, status=status)
        return status or tpuml("info", tmp_path / out, "--json")[0]["sha256"]

    def interrupt(*_):
        raise KeyboardInterrupt

    write("s.csv", text := (EXAMPLES / "colours.csv").read_text())
    before = prepare("before")
    with monkeypatch.context() as patch:
        patch.setattr(shard_writer, "_assemble", interrupt)
        prepare("continued", status=130)
    write("s.csv", text.replace("90", "45"))
    assert prepare("continued") == prepare("fresh") != before
