"""Task tables as planners keep them."""

import datetime

import openpyxl
import pytest

from tpuml import InputError, scheduling
from tpuml.scheduling import Link, Mode

CALENDAR = {"begin": "2027-01-04", "work": "Mon-Fri 08:00-12:00, 13:00-17:00"}


@pytest.fixture
def read(write):
    """A table whose lines end at `|`."""
    return lambda text, **options: scheduling.read(write("t.csv", text.replace("|", "\n")), **options)


def by_id(problem):
    return {task.id: task for task in problem.tasks()}


@pytest.mark.parametrize(
    ("text", "makespan"),
    [
        ("id,duration,Resource|a,5,Welder|b,5,welder ", 10),
        ("id,duration,Blocked by|a,5,|b,5,a", 10),
        ("id,duration,Successors|a,5,b|b,5,", 10),
        ("Task,Time,Depends on|Cut wood,5,|Glue,5,cut wood", 10),
        ("job,step,duration|A,20,5|A,3,4|B,1,1", 9),
        ("id,duration,Available from|a,5,10", 15),
        ("id,duration,machine,fixed start|a,5,m,3|b,4,m,", 12),
        ("id,duration,machine|a,4,m1/m2|b,4,m1|c,4,m2", 8),
        ("id,duration,machine|a,4,m1 or m2|b,4,m1", 4),
        ('id,duration,machine|a,4,"m1, m2"|b,4,m2', 8),
        ("id,duration,machine,Operator|a,4,m1,op|b,4,m2,op", 8),
        ("id,duration,machine,Alternative machine|a,4,m1,m2|b,4,m1,", 4),
        ("id,duration,machine|a,4,Crew[50%]|b,4,Crew[50%]|c,1,Crew", 5),
        ("id,duration,machine|a,5,-|b,5,-|c,5,N/A|d,5,N/A", 5),
        ("id,duration,machine|load,2,cpu|scale,3,cpu|sum,5,cpu", 10),
        ("id,duration,machine|a,2,cpu|b,3,cpu|Total,5,", 5),
        ("id,duration,machine|a,1,caf\u00e9|b,1,cafe\u0301", 2),
        ("job,step,duration,machine|A.,1,2,m|A,2,3,n|Total,3,5,", 5),
        ("id,duration,after|frame,5,|wire,2,frameFS-1", 6),
        ("id,Setup time,Run time|a,1,2", 3),
        ("id,duration|#1,3|#2,2", 3),
        ("id,duration,after|# a note|a,1|b,2,a", 3),
        ("id;duration|a;1.250|b;0.5", 1.25),
        ("id,duration,Constraint Type,Constraint Date|a,1,Start No Earlier Than,4|b,1,As Soon As Possible,NA", 5),
    ],
)
def test_each_column_is_obeyed(read, text, makespan):
    assert scheduling.solve(read(text), policy="critical-path").makespan == makespan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,duration,Priority|a,1,2", "'Priority' means.*column='ROLE=Priority'.*ignore='Priority'"),
        ("id,duration,Deadline|a,1,2", "hard deadlines"),
        ("id,duration,Qty|a,1,20", "not of one piece"),
        ("id,duration,Status|a,1,Done", "'Status'"),
        ("id,duration,Summary|a,9,Yes|b,1,No", "'Summary' means"),
        ("id,duration,Start|a,1,2", "earlier plan or a constraint"),
        ("id,duration,Run time|a,1,2", "could each be the duration"),
        ("id,duration,|a,1,x", "column 3 has values but no header"),
        ("id,effort|a,1", "duration=HEADER"),
        ("id,duration|a,|b,1", "line 2 has no duration"),
        ("id,duration|# 1,3|#2,1", "line 2 could be a row or a comment"),
        ("id,duration|a,3|#b,1", "line 3 could be a row or a comment"),
        ("id,duration|a,2|b,3|sum,5", "line 4 could be a total or a task"),
        ("id,duration,machine|a,2,m|Subtotal,2,|b,3,m", "line 3 could be a total or a task"),
        ("id;duration|a;1.200|b;800", "line 2 .* decimals or thousands"),
        ('id,duration,notes|a,1,"12 inch|b,5,ok', "line 2 has a quote"),
        ('id,duration,notes|a,1,"12 inch|b,5,3/4"', "line 2 has a quote"),
        ("id,duration,after,machine|a,1,|b,5,|c,2,a,b", "line 4, 'b' could be a predecessor"),
        ("id,duration|a,2 h|b,3", "line 3 .* no unit"),
        ("id,duration|a,2 months", "line 2 .* days, weeks"),
        ("id,duration,due|a,2 h,2027-01-05", "`begin` and `work`"),
        ("id,duration,due|a,2 h,14:30", "time of day"),
        ("job,duration|A,1|A,2", "in which order"),
        ("job,step,duration|A,1,1|,2,1", "line 3 has a step but no job"),
        ("job,step,duration,machine|A,1,1,m|A,1,2,m", "lines 2 and 3"),
        ("job,step,duration,due|A,1,1,9|A,2,1,", "that step's or its job's"),
        ("id,name,duration,after|1,Cut,1,|2,Cut,1,|3,Glue,1,Cut", "several rows"),
        ("id,duration,level,machine|1,9,1,m|2,1,2,", "line 2 is a summary, and has resources"),
        ("id,duration,Constraint Type|a,1,As Late As Possible", "'As Late As Possible'"),
    ],
)
def test_what_would_be_a_guess_is_refused(read, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(text)


def test_columns_can_be_named_and_left_out(tpuml, write):
    path = write("t.csv", "Nr,Aufwand,Deadline,Priority\n1,5,3,high\n")
    flags = "--column", "duration=aufwand", "--column", "due=Deadline", "--policy", "critical-path"
    assert "--ignore Priority" in tpuml("schedule", "solve", path, *flags, status=2)
    [found] = tpuml("schedule", "solve", path, *flags, "--ignore", "Priority", "--json")
    assert (found["objective"], found["cost"], found["latest"]) == ("tardiness", 2, {"1": 2})
    assert "no column 'prio'" in tpuml("schedule", "solve", path, *flags, "--ignore", "Prio", status=2)


def test_a_routing_has_modes_and_counts_an_orders_due_date_once(read):
    text = "Work Order,Op No.,Work Center,Run Time (min),Due,Weight|A,10,m1,30,60,2|A,10,m2,90,60,|A,20,m1,15,60,"
    tasks = by_id(problem := read(text))
    assert (problem.clock.unit, problem.objective) == ("hours", "tardiness")
    assert (tasks["A-10"].modes, tasks["A-10"].due) == ([Mode(0.5, {"m1": 1}), Mode(1.5, {"m2": 1})], None)
    assert (tasks["A-20"].after, tasks["A-20"].due, tasks["A-20"].weight) == (["A-10"], 1, 2)


def test_a_project_with_summaries(read):
    problem = read(
        "ID,Name,Duration,Start,Finish,Predecessors,Outline Level,% Complete|1,Permit,1 day?,1/4/27,1/4/27,,1,0%|"
        "2,Build,9 days,1/5/27,1/9/27,1,1,0%|3,Wire,3 days,1/5/27,1/7/27,,2,0%|"
        "4,Plaster,1 wk,1/6/27,1/9/27,3SS+1 day,2,0%|"
        "5,Open,0 days,1/9/27,1/9/27,2FS-2 days,1,0%"
    )
    tasks = by_id(problem)
    assert (tasks["4"].after, tasks["4"].job) == ([Link("3", "start-start", 1), "1"], "Build")
    assert (problem.clock.unit, scheduling.solve(problem, policy="critical-path").end.tolist()) == (
        "days",
        [1, 7, 4, 7, 5],
    )


def test_ganttproject_and_jira(read):
    gantt = "ID,Name,Begin date,End date,Duration,Completion,Predecessors,Outline number,Resources|"
    gantt += "7,All,1/4/27,1/9/27,5,0,,1,|0,A,1/4/27,1/5/27,2,0,,1.1,x;y|3,B,1/6/27,1/9/27,3,0,0-SS=P1D,1.2,y"
    assert by_id(read(gantt, unit="days"))["3"].after == [Link("0", "start-start", 1)]
    blocked = "Inward issue link (Blocks)"
    jira = f"Summary,Issue key,Issue id,Parent,Status,Assignee,Original Estimate,{blocked},{blocked}|"
    jira += "Epic,P-1,101,,To Do,,,,|A,P-2,102,101,To Do,u,7200,,|B,P-3,103,101,To Do,v,1w 1d,,|"
    jira += "C,P-4,104,,Open,u,60,P-2,P-3"
    tasks = by_id(read(jira, unit="seconds"))
    assert {name: task.duration for name, task in tasks.items()} == {"P-2": 2, "P-3": 48, "P-4": 1 / 60}
    assert tasks["P-4"].after == ["P-2", "P-3"]


@pytest.mark.parametrize("word", ["1.5h", "1,5 hrs", "90 min", "1h 30m", "1:30", "PT1H30M", "5400 s"])
def test_lengths_of_time(read, word):
    assert read(f"id;duration|a;{word}").duration.tolist() == [1.5]


@pytest.mark.parametrize(
    ("release", "due", "expected"),
    [
        ("2027-01-05", "2027-01-05", (8, 16)),
        ("2027-01-04 14:00", "2027-01-04T12:30", (5, 4)),
        ("2027-01-09", "2027-01-11 09:00", (40, 41)),
        ("2026-12-01", "2026-12-31", (0, -8)),
        ("5.1.2027", "05/Jan/27 2:00 PM", (8, 13)),
        ("1/5/27", "1/13/27", (8, 64)),
        ("5/1/27", "13/1/27", (8, 64)),
        ("Tue 1/5/27", "January 5, 2027", (8, 16)),
    ],
)
def test_dates_count_working_time(read, release, due, expected):
    [task] = read(f"id;duration;release;due|a;1 h;{release};{due}", **CALENDAR).tasks()
    assert (task.release, task.due) == expected


def test_unclear_dates_and_calendars_are_refused(read):
    text = "id,duration,due|a,1 h,2/1/27"
    assert read(text, **CALENDAR, date_order="month-first").dates.due == [21 * 8]
    for table, options, message in (
        (text, CALENDAR, "01 February 2027 or 02 January 2027.*date_order"),
        (f"{text}|b,1 h,13/1/27|c,1 h,1/14/27", CALENDAR, "write them alike"),
        ("id,duration,due|a,1 h,5 January", CALENDAR, "whole date"),
        ("id,duration,due|a,1 h,2027-01-05 10:00+02:00", CALENDAR, "time zone"),
        ("id,duration,fixed start|a,1 h,2027-01-09 10:00", CALENDAR, "when nobody works"),
        ("id,duration (h),due|a,1,46392", CALENDAR, "day number"),
        ("id,duration|a,1", CALENDAR, "`unit`"),
        (text, {"begin": "2027-01-04"}, "working hours"),
        (text, {**CALENDAR, "work": "Mon-Fri 8-16, 15-18"}, "overlap"),
        (text, {**CALENDAR, "work": "weekdays"}, "no working week"),
    ):
        with pytest.raises(InputError, match=message):
            read(table, **options)


def test_holidays_and_night_shifts(read, write):
    holidays = write("free.txt", "Date,Name\n2027-01-05,A feast\n2027-01-07 to 2027-01-08 # closed\n")
    problem = read("id,duration,due|a,1 h,2027-01-11 23:00", begin="2027-01-04", work="Mon-Fri 22-6", holidays=holidays)
    assert problem.dates.due == [17]


@pytest.mark.parametrize(
    "text",
    ["Changeovers\n,Red,White\nred,-,2\nwhite,1,\n", "Machine;From;To;Time\nbooth;red;white;2\nbooth;white;red;1\n"],
)
def test_set_ups_as_a_matrix_or_a_list(read, write, text):
    table = 'id,duration,machine,family|a,1,"booth, crew",red|b,1,booth,white'
    problem = read(table, setups=write("s.csv", text))
    assert list(problem.keywords()["setups"]) == ["booth"]
    assert scheduling.solve(problem, policy="critical-path").start.tolist() == [2, 0]
    with pytest.raises(InputError, match="lack the family 'whte'"):
        read(table.replace("white", "whte"), setups=write("s.csv", text))


def test_a_workbook_is_read_like_its_text(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["Week 1"], [], ["Job", "Step", "Machine", "Duration", "Family", "Due"]):
        sheet.append(row)
    sheet.append(["A", 1, "m", datetime.time(1, 30), "x", datetime.date(2027, 1, 5)])
    sheet.append([None, 2.0, None, datetime.timedelta(hours=26), "y", datetime.datetime(2027, 1, 8, 9)])
    for cells in ("A4:A5", "C4:C5"):
        sheet.merge_cells(cells)
    changes = book.create_sheet("Set-ups")
    for row in (["From (min)", "x", "y"], ["x", 0, 30], ["y", 15, 0]):
        changes.append(row)
    book.save(path := tmp_path / "plan.xlsx")
    problem = scheduling.read(path, **CALENDAR)
    found = [(task.id, task.duration, task.needs, task.due) for task in problem.tasks()]
    assert found == [("A-1", 1.5, {"m": 1}, 16), ("A-2", 26, {"m": 1}, 33)]
    assert problem.keywords()["setups"]["m"]["x"]["y"] == 0.5

    book.create_sheet("Shifts").append(["Mon", 8])
    book.save(path)
    with pytest.raises(InputError, match="sheet 'Shifts'"):
        scheduling.read(path, **CALENDAR)
    assert scheduling.read(path, **CALENDAR, ignore="shifts").size == 2
    sheet["E4"] = "=E5"
    book.save(path)
    with pytest.raises(InputError, match=r"E4 .* a formula without a result"):
        scheduling.read(path, **CALENDAR, ignore="shifts")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"not a whole \.xlsx"):
        scheduling.read(path)
