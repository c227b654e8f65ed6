"""Tells the model which agents there are, in a space that does not grow with the roster."""

from harness_core import suggest
from harness_plugin_agents.roster import Roster
from harness_plugin_skills.searching import nearest

INDEX_CHARS = 6000
LONGEST, SHORTEST = 400, 100
FIND_MORE = "To learn what one is for, or to find one, give its name or a few words as `agent` and an empty `task`."


def _line(roster: Roster, name: str, length: int) -> str:
    about = " ".join(roster.members[name].agent.description.split())
    return f"\n- {name}: {about[:length]}{'...' * (len(about) > length)}".removesuffix(": ")


def index(roster: Roster) -> str:
    """Each with its description if that leaves them long enough to tell. Otherwise the first few, and then names."""
    names = list(roster.members)
    length = min(LONGEST, INDEX_CHARS // len(names))
    if length >= SHORTEST:
        return "".join(_line(roster, name, length) for name in names)
    described = INDEX_CHARS // 3 // SHORTEST  # The roster has the workspace's and the user's own first.
    others = ", ".join(names[described:])
    if len(others) > (room := INDEX_CHARS * 2 // 3):
        others = others[:room].rpartition(", ")[0] + ", ..."
    lines = "".join(_line(roster, name, SHORTEST) for name in names[:described])
    return f"{lines}\nAnd {len(names) - described} more: {others}\n{FIND_MORE}"


def look_up(roster: Roster, words: str) -> str:
    """What the model is told of a name that starts no task."""
    if words in roster.members:
        return f"The task is empty, so nothing was started.{_line(roster, words, 4 * LONGEST)}"
    near = nearest({name: member.agent.description for name, member in roster.members.items()}, words)
    lines = "".join(_line(roster, name, LONGEST) for name in near)
    return f"There is no agent {words!r}.{suggest(words, roster.members)}" + (lines and f" These come nearest:{lines}")
