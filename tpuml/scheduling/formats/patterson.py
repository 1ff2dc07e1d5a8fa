"""Projects in Patterson's layout, as RanGen writes them: one stream of numbers, wherever the lines end."""

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.jobshop import Row, rows
from tpuml.scheduling.tasks import Task


def parse(text: str) -> tuple[list[Task], dict[str, float]]:
    """The counts of activities and resources; the capacities; then each activity's duration, needs and successors."""
    words = (Row(row.line, [word]) for row in rows(text) for word in row.words)

    def take(what: str) -> Row:
        if (word := next(words, None)) is None:
            raise InputError(f"ends before {what}; is it a whole project in Patterson's layout?")
        return word

    count, kinds = (take("its counts").counts()[0] for _ in range(2))
    resources = {f"R{index + 1}": take("its capacities").numbers()[0] for index in range(kinds)}
    ways = []
    after: dict[int, list[str]] = {}
    for activity in range(1, count + 1):
        what = f"activity {activity} is complete"
        ways.append((take(what).numbers()[0], {name: take(what).numbers()[0] for name in resources}))
        for _ in range(take(what).counts()[0]):
            word = take(what)
            if not 1 <= (successor := word.counts()[0]) <= count:
                raise InputError(f"line {word.line} names the successor {successor}; use 1 to {count}")
            after.setdefault(successor, []).append(str(activity))
    if surplus := next(words, None):
        raise InputError(f"line {surplus.line} goes on after the last of {count} activities; correct their count")
    return [Task(str(index), *way, after.get(index, [])) for index, way in enumerate(ways, 1)], resources
