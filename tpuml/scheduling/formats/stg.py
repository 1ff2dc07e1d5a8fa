"""The Standard Task Graph Set's format."""

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.jobshop import Row, rows
from tpuml.scheduling.tasks import Task
from tpuml.scheduling.types import PROCESSOR


def parse(text: str) -> tuple[list[Task], dict[str, float]]:
    header, *body = rows(text)
    count = header.counts()[0]
    tasks = []
    for row in body:
        if len(row.words) < 3:
            raise InputError(f"line {row.line} is cut short; write id, duration, count and predecessors")
        name, links, *after = Row(row.line, [row.words[0], *row.words[2:]]).counts()
        if links != len(after):
            raise InputError(f"line {row.line} counts {links} predecessors and lists {len(after)}; correct one of them")
        tasks.append(Task(str(name), row.numbers()[1], {PROCESSOR: 1}, [str(before) for before in after]))
    # The count leaves out the two dummy tasks, though some copies include them or omit the first.
    if not count <= len(tasks) <= count + 2:
        raise InputError(f"line {header.line} promises {count} tasks, but {len(tasks)} follow; is the file whole?")
    if all(task.id != "0" for task in tasks):
        tasks.insert(0, Task("0", 0))
    return tasks, {}
