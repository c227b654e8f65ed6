"""Whether a rule covers a call. A rule that allows must cover all of it; for the others, any part is enough."""

import glob
import os
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from harness_core import Call
from harness_plugin_approvals.rules import Rule
from harness_plugin_files.globs import Globs
from harness_plugin_files.paths import fold, inside, may_be_inside, names_below
from harness_plugin_files.rules import Rules

if TYPE_CHECKING:
    from harness_plugin_approvals.classifier import Classified


def host_of(url: str) -> str:
    """Nothing for a URL that clients might read in different ways."""
    with suppress(ValueError):
        if "\\" not in url and url.isprintable():
            return _canonical(urlsplit(url).hostname or "")
    return ""


def _canonical(host: str) -> str:
    return host.rstrip(".").encode("idna").decode().lower()


@lru_cache(maxsize=4096)
def globs_of(pattern: str, workspace: str, *, restricting: bool = False) -> Globs:
    """A pattern is matched against the path from the workspace; outside it, against the whole path."""
    pattern = os.path.expanduser(pattern)
    is_within = may_be_inside if restricting else inside
    if is_within(pattern, workspace) and (names := names_below(pattern, workspace)):
        pattern = "/" + "/".join(names)
    return Globs.typed(pattern, restricting=restricting)


def _is_at_domain(rule: Rule, call: Call) -> bool:
    return fnmatchcase(host_of(call.action.url), _canonical(rule.domain))


@lru_cache(maxsize=4096)
def _globs_for(pattern: str) -> list[str]:
    """A rule's `pattern` for `fnmatch`. It loses its quotes, as the words of a command have."""
    with suppress(ValueError):
        pattern = " ".join(shlex.split(pattern))
    spellings = [pattern, pattern[:-2]] if pattern.endswith(" *") else [pattern]
    return ["*".join(map(glob.escape, spelling.split("*"))) for spelling in spellings]


def _fits(text: str, pattern: str) -> bool:
    return any(fnmatchcase(text, each) for each in _globs_for(pattern))


def allows_command(rule: Rule, words: list[str]) -> bool:
    """Whether its conditions on a command hold for one part of a line, exactly as written."""
    prefix = rule.prefix if rule.command else []
    return words[: len(prefix)] == prefix and (not rule.pattern or _fits(" ".join(words), rule.pattern))


def _restricts_by_pattern(pattern: str, line: str, command: "Classified") -> bool:
    """Each part counts, by its program's name or path, and so does the whole line, for a pattern such as `* | sh`."""
    parts = [
        [name, *words[1:]] for words in command.commands if words for name in (words[0], os.path.basename(words[0]))
    ]
    return any(_fits(fold(" ".join(words)), fold(pattern)) for words in [*parts, line.split()])


def allows(rule: Rule, call: Call) -> bool:
    """Whether all but its conditions on a command hold, exactly as written. Those are matched part by part."""
    paths, rules = call.action.paths, Rules.of(call.run)

    def covers(path: str) -> bool:
        return globs_of(rule.path, rules.workspace).covers(rules.relative(path).lstrip("/"), os.path.isdir(path))

    return (
        fnmatchcase(call.tool.name, rule.tool or "*")
        and rule.effect in (None, call.action.effect)
        and (not rule.domain or (bool(host_of(call.action.url)) and _is_at_domain(rule, call)))
        and (not rule.path or (bool(paths) and all(map(covers, paths))))
    )


def restricts(rule: Rule, call: Call, command: "Classified | None") -> bool:
    """Whether a rule that denies or asks applies, in any case and Unicode normalisation."""
    action, paths, rules = call.action, set(call.action.paths), Rules.of(call.run)
    tool = rule.tool or "*"
    names = call.tool.name, *call.tool.stands_in_for(call)
    if not any(fnmatchcase(name, tool) or fnmatchcase(fold(name), fold(tool)) for name in names):
        return False
    is_unclear_url = action.url and not host_of(action.url)
    if rule.domain and not is_unclear_url and not _is_at_domain(rule, call):
        return False
    if command and rule.path and rule.effect in (None, "read", "write"):
        paths = {None: command.paths, "read": command.paths - command.written, "write": command.written}[rule.effect]
    elif rule.effect not in (None, action.effect) and not (rule.effect == "network" and action.uses_network):
        return False
    if rule.command:
        name, *words = map(fold, rule.prefix)
        prefix = [os.path.basename(name), *words]
        if not (command and any(list(map(fold, each[: len(prefix)])) == prefix for each in command.commands)):
            return False
    if rule.pattern and not (command and _restricts_by_pattern(rule.pattern, action.command, command)):
        return False
    if not rule.path:
        return True
    return any(rules.matches(globs_of(rule.path, rules.workspace, restricting=True), path) for path in paths)
