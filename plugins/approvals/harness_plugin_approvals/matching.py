"""Whether a rule covers a call. A rule that allows must cover all of it; for the others, any part is enough."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from harness_core import Call
from harness_plugin_approvals.rules import Rule
from harness_plugin_files.globs import Globs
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


@lru_cache(maxsize=256)
def globs_of(pattern: str, workspace: str) -> Globs:
    """A pattern is matched against the path from the workspace; outside it, against the whole path."""
    pattern = os.path.expanduser(pattern)
    return Globs.typed(pattern.removeprefix(workspace) if pattern.startswith(workspace + "/") else pattern)


def _covers_path(rule: Rule, path: str, rules: Rules) -> bool:
    return globs_of(rule.path, rules.workspace).covers(rules.relative(path).lstrip("/"), os.path.isdir(path))


def _in_scope(rule: Rule, call: Call) -> bool:
    return fnmatchcase(call.tool.name, rule.tool or "*") and (
        not rule.domain or fnmatchcase(host_of(call.action.url), _canonical(rule.domain))
    )


def allows(rule: Rule, call: Call) -> bool:
    """All but its `command`, which is matched part by part."""
    paths, rules = call.action.paths, Rules.of(call.run)
    return (
        _in_scope(rule, call)
        and rule.effect in (None, call.action.effect)
        and (not rule.domain or bool(host_of(call.action.url)))
        and (not rule.path or (bool(paths) and all(_covers_path(rule, path, rules) for path in paths)))
    )


def restricts(rule: Rule, call: Call, command: "Classified | None") -> bool:
    action, paths = call.action, set(call.action.paths)
    is_unclear_url = rule.domain and action.url and not host_of(action.url)
    if not _in_scope(rule.model_copy(update={"domain": ""}) if is_unclear_url else rule, call):
        return False
    if command and rule.path and rule.effect in (None, "read", "write"):
        paths = {None: command.paths, "read": command.paths - command.written, "write": command.written}[rule.effect]
    elif rule.effect not in (None, action.effect) and not (rule.effect == "network" and action.uses_network):
        return False
    if rule.command:
        name, *words = rule.prefix
        prefix = [os.path.basename(name), *words]
        if not (command and any(each[: len(prefix)] == prefix for each in command.commands)):
            return False
    return not rule.path or any(_covers_path(rule, path, Rules.of(call.run)) for path in paths)
