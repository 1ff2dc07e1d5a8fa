"""What each column of a task table means. One of unknown meaning is refused."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

from tpuml.core.errors import InputError, listed, option
from tpuml.core.io.tables import Sheet

_NUMBERED = r"( (id|no|nr|number|#))?"
ROLES = {
    "id": r"id|(task|activity) (id|no|nr|number|#)|(issue )?key|#|no|nr",
    "other id": r"issue id",
    "name": r"(task |activity |operation )?name|task|activity|title|summary|operation",
    "duration": r"(original |planned |task )?duration|(run|processing|process|operation|machine) ?time|time"
    r"|(original )?estimate|hours|minutes|days",
    "setup": r"set ?up( time)?",
    "after": r"after|predecessors?|preds?|depends( on)?|dependenc(y|ies)|(is )?blocked by|prerequisites?|requires"
    r"|inward issue link \(blocks\)",
    "before": r"before|successors?|blocks|outward issue link \(blocks\)",
    "machine": r"machines?( id| name)?|resources?( names?)?|work ?cent(er|re)|(work ?)?station|equipment|operator"
    r"|assignee|assigned to",
    "alternative": r"alt(ernative|ernate)? (machines?|resources?|work ?cent(er|re)s?)( \d)?",
    "job": rf"(job|(work |production |shop )?order|batch|lot){_NUMBERED}",
    "step": rf"(step|op|seq|sequence|operation){_NUMBERED}",
    "release": r"((order|job) )?(release|arrival|ready)( date| time)?|available( from)?|earliest start( date)?"
    r"|not before|start no earlier than",
    "due": r"((order|job) )?due( date| time| by)?|delivery( date)?",
    "fixed start": r"fixed start( date| time)?|must start on",
    "weight": r"weight",
    "family": r"((set ?up|product) )?family|set ?up group",
    "level": r"outline level|level",
    "outline": r"outline number|wbs",
    "parent": r"parent( id| key)?",
    "constraint": r"constraint type",
    "constraint date": r"constraint date",
    "start": r"((planned|scheduled) )?(start|begin)( date| time)?",
    "finish": r"((planned|scheduled) )?(finish|end)( date| time)?",
}
"""The usual names of each. The last two are an earlier plan."""
_REPEATABLE = ("after", "before", "machine", "alternative")
_LABELS = re.compile(
    r"(task |operation )?(notes?|comments?|remarks?|description)|(task )?colou?r|web link|url|cost|customer|product"
    rf"|(part|item|material){_NUMBERED}|issue type|unique id|project( name| key)?|reporter|creator|created|updated"
    r"|labels|milestone"
)
_HARMLESS = {
    r"status|state": r"to ?do|open|new|not started|planned|backlog|released",
    r"(% |percent )?(complete|completion|progress)( %)?": r"0([.,]0*)? ?%?",
    r"active": r"yes|true",
    r"task mode": r"auto( scheduled)?",
    r"qty|quantity": r"1",
}
"""Columns that say nothing while they hold only these."""
_HINTS = {
    r"deadline|latest|no later": "hard deadlines are not modelled, but a due date is",
    r"qty|quantity": "a duration is of the whole task, not of one piece",
    r"priority": "a weight is the cost of lateness, so that more is more urgent",
    r"status|complete|progress": "what has started or ended is given by an earlier schedule, and the present time",
}
_NOTHING = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "none", "null"}


def folded(word: str) -> str:
    """The same for all spellings of one name."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split()).removesuffix(".")


def is_blank(cell: str) -> bool:
    return cell.casefold() in _NOTHING


def split_title(title: str) -> tuple[str, str]:
    """A header's plain words, and the unit that it gives."""
    words = " ".join(re.sub(r"[_.:*?-]", " ", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title))).split())
    units = r"s|secs?|seconds|m|mins?|minutes|h|hrs?|hours|d|days|w|wks?|weeks"
    if found := re.fullmatch(rf"(.+?) ?(?:[(\[/,] ?(?:in )?| (?:in )?)({units})[)\]]?", words):
        return found[1], found[2]
    return words, words if words in ("hours", "minutes", "days") else ""


def is_header(cells: list[str], named: Mapping[str, list[str]]) -> bool:
    if "duration" in named:
        return folded(named["duration"][0]) in map(folded, cells)
    titles = [split_title(cell)[0] for cell in cells if 0 < len(cell) < 100]
    roles = {role for role, pattern in ROLES.items() for title in titles if re.fullmatch(pattern, title)}
    return "duration" in roles and (len(roles) > 1 or titles == ["duration"] or len(titles) > 2)


class Columns:
    """The positions of each role's columns, and of each pool's."""

    def __init__(
        self, sheet: Sheet, named: Mapping[str, list[str]], ignored: Collection[str], pools: Collection[str]
    ) -> None:
        self.sheet = sheet
        self.roles: dict[str, list[int]] = defaultdict(list)
        self.pools: dict[str, int] = {}
        titles = list(map(folded, sheet.header))
        told = {folded(title): role for role, own in named.items() for title in own}
        pool_named = {folded(name): name for name in pools}
        if missing := [title for own in named.values() for title in own if folded(title) not in titles]:
            raise InputError(
                f"has no column {listed(missing)} for {option('column')}; it has {listed(sheet.header, 20)}"
            )
        unknown = []
        for position, title in enumerate(titles):
            if title in told:
                self.roles[told[title]].append(position)
            elif title in ignored:
                continue
            elif title in pool_named:
                if self.pools.setdefault(pool_named[title], position) != position:
                    raise InputError(f"has two columns named {sheet.header[position]!r}; keep one")
            elif (role := self._role(position, named)) is None:
                unknown.append(position)
            elif role:
                self.roles[role].append(position)
        if unknown:
            raise self._unknown(unknown)
        self._check()

    def cells(self, role: str) -> list[str]:
        """Of the role's first column; empty without one."""
        return [row.cells[self.roles[role][0]] if self.roles.get(role) else "" for row in self.sheet.rows]

    def title(self, role: str) -> str:
        return self.sheet.header[self.roles[role][0]] if self.roles.get(role) else ""

    def _role(self, position: int, named: Collection[str]) -> str | None:
        """Empty for a label or a column that says nothing."""
        title = split_title(self.sheet.header[position])[0]
        values = {row.cells[position] for row in self.sheet.rows} - {""}
        if not values:
            return "duration" if not self.sheet.rows and re.fullmatch(ROLES["duration"], title) else ""
        if title == "summary" and (marks := set(map(folded, values))) <= {"yes", "no"}:
            return "" if self._has_outline() or marks == {"no"} else None
        if title == "operation" and "step" not in named and all(map(str.isdecimal, values)):
            return "step"
        for role, pattern in ROLES.items():
            if re.fullmatch(pattern, title):
                if role not in named or role in _REPEATABLE:
                    return role
                return "" if role in ("id", "name") else None
        for pattern, harmless in _HARMLESS.items():
            if re.fullmatch(pattern, title) and all(re.fullmatch(harmless, folded(value)) for value in values):
                return ""
        return "" if _LABELS.fullmatch(title) or all(map(is_blank, values)) else None

    def _has_outline(self) -> bool:
        return any(re.fullmatch(f"{ROLES['level']}|{ROLES['outline']}", folded(own)) for own in self.sheet.header)

    def _unknown(self, positions: list[int]) -> InputError:
        titles = [self.sheet.header[position] for position in positions]
        if "" in titles:
            return InputError(f"column {positions[titles.index('')] + 1} has values but no header; give it one")
        hints = [f" ({hint})" for pattern, hint in _HINTS.items() if re.search(pattern, folded(titles[0]))]
        return InputError(
            f"does not say what the column {listed(titles, 20)} means{''.join(hints[:1])}; give it a role with "
            f"{option('column', f'ROLE={titles[0]}')}, a size with {option('capacity', f'{titles[0]}=N')}, or leave it "
            f"out with {option('ignore', titles[0])}"
        )

    def _check(self) -> None:
        self.roles["name"] = self.roles["name"][:1]
        for role, positions in self.roles.items():
            if len(positions) > 1 and role not in (*_REPEATABLE, "start", "finish"):
                titles = [self.sheet.header[position] for position in positions]
                raise InputError(
                    f"the columns {listed(titles)} could each be the {role}; leave out all but one with "
                    f"{option('ignore')}, or give them other roles with {option('column')}"
                )
        if not self.roles["duration"]:
            raise InputError("has no durations; fill in their column")
        if self.roles["start"] and not self.roles["finish"]:
            title = self.title("start")
            raise InputError(
                f"the column {title!r} could be an earlier plan or a constraint; say {option('ignore', title)}, "
                f"{option('column', f'release={title}')} or {option('column', f'fixed start={title}')}"
            )
        if self.roles["finish"] and not self.roles["start"]:
            title = self.title("finish")
            raise InputError(
                f"the column {title!r} could be an earlier plan or a due date; say {option('ignore', title)} or "
                f"{option('column', f'due={title}')}"
            )
