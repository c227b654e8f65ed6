"""Gathers the hooks from the settings and from other plugins, and keeps back those that are not trusted."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_core import Config, Plugins, explain, hookspec, shorten
from harness_plugin_hooks.settings import EVENTS, Hook, Settings

BY_HAND = "the flags or arguments"
MAX_HOOKS, MAX_SCRIPT_BYTES = 500, 2**20
OWN_KEYS = ("command", "args", "if", "timeout", "async")
INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|tsx|bun|deno|ruby|perl|php|pwsh|run|source|exec|env|\.")
VARIABLE = re.compile(r"\$\{(\w+)(?::-[^}]*)?\}|\$(\w+)")


class Specs:
    """The hook that this plugin adds."""

    @hookspec
    def harness_hook_tables(self) -> Iterable[dict[str, Any]]:
        """More hooks. Each item has `hooks` in Claude Code's form, an `origin` to show, and whether it is `trusted`.

        It may have `variables` for their commands.
        """
        return ()


@dataclass
class Loaded:
    """A hook, and where it is from."""

    event: str
    hook: Hook
    origin: str
    variables: Mapping[str, str]

    def expand(self, text: str) -> str:
        """The text with this hook's own variables filled in."""
        return VARIABLE.sub(lambda found: self.variables.get(found[1] or found[2], found[0]), text)

    def scripts(self, workspace: Path) -> Iterator[Path]:
        """The workspace's files that the command visibly runs: as a program, or through an interpreter."""
        words = [self.hook.command, *(self.hook.args or ())]
        if self.hook.args is None:
            lexer = shlex.shlex(self.hook.command.replace("\n", ";"), posix=True, punctuation_chars=True)
            lexer.whitespace_split, lexer.commenters, words = True, "", []
            with suppress(ValueError):  # The words before an open quote still count.
                words.extend(lexer)
        is_run = True
        for word in words:
            path = Path(os.path.normpath(workspace / os.path.expanduser(self.expand(word).replace("\0", ""))))
            if is_run and path.is_relative_to(workspace) and os.path.isfile(path):
                yield path
            goes_on = is_run and re.match(r"-|\w+=", word)
            is_run = bool(goes_on or re.fullmatch(r"[;&|({]+|then|else|do", word) or _is_interpreter(word))


def _is_interpreter(word: str) -> bool:
    return bool(INTERPRETER.fullmatch(os.path.basename(word)))


@dataclass
class Sources:
    """All the hooks that were found."""

    active: dict[str, list[Loaded]] = field(default_factory=dict)
    """By event, those that may run."""
    scripts: list[Path] = field(default_factory=list)
    """What `harness trust` has to cover, beside the files that list the hooks."""
    ignored: list[str] = field(default_factory=list)
    """What has no effect here, in sentences."""


def load(settings: Settings, plugins: Plugins) -> Sources:
    """Find all hooks. Those of all files add up, so that a workspace's cannot displace the user's guards."""
    config, found, seen = plugins.config, Sources(), []
    for table in [*(item for _, item in plugins.collect("harness_hook_tables")), *_own_tables(settings, config)]:
        variables = {"CLAUDE_PROJECT_DIR": str(config.workspace), **table.get("variables", {})}
        hooks = list(islice(_hooks_in(table, config, found.ignored), MAX_HOOKS + 1))
        if len(hooks) > MAX_HOOKS:
            config.warnings.append(f"Only the first {MAX_HOOKS} hooks of {table['origin']} are used.")
        for event, hook in hooks[:MAX_HOOKS]:
            loaded = Loaded(event, hook, table["origin"], variables)
            scripts = _needing_trust(loaded, config.workspace)
            found.scripts += filter(_can_be_trusted, scripts)
            is_new = (event, hook, variables) not in seen
            if table["trusted"] and is_new and all(config.read_trusted(script) is not None for script in scripts):
                seen.append((event, hook, variables))
                found.active.setdefault(event, []).append(loaded)
    return found


def _needing_trust(loaded: Loaded, workspace: Path) -> list[Path]:
    """Even the user's own hook may name a script that each cloned repository fills as it likes."""
    if loaded.origin == BY_HAND or Path.home().resolve().is_relative_to(workspace):
        return []
    # For a large program, such as .venv/bin/ruff, it is enough that the workspace's file which names it is trusted.
    is_vouched_for = Path(loaded.origin).is_relative_to(workspace)
    return [path for path in loaded.scripts(workspace) if _can_be_trusted(path) or not is_vouched_for]


def _can_be_trusted(script: Path) -> bool:
    return os.path.getsize(script) <= MAX_SCRIPT_BYTES


def _own_tables(settings: Settings, config: Config) -> Iterator[dict[str, Any]]:
    for layer in config.layers:
        if layer.is_file and isinstance(table := layer.values.get("hooks"), dict):
            hooks = {event: table[event] for event in EVENTS if event in table}
            yield {"origin": layer.origin, "hooks": hooks, "trusted": layer.trusted}
    by_hand = {key.lower() for layer in config.layers if not layer.is_file for key in layer.table("hooks")}
    events = [event for event in EVENTS if event.lower() in by_hand]
    hooks = {event: [hook.model_dump(by_alias=True) for hook in getattr(settings, event)] for event in events}
    yield {"origin": BY_HAND, "hooks": hooks, "trusted": True}


def _hooks_in(table: dict[str, Any], config: Config, ignored: list[str]) -> Iterator[tuple[str, Hook]]:
    """Claude Code puts its hooks in groups that share a matcher. In our settings, each stands alone."""
    origin, left_out = table["origin"], []
    faults = config.warnings if table["trusted"] else []  # The other files have been named already.
    if not isinstance(table["hooks"], dict):
        faults.append(f"The hooks of {origin} do not run: they are not listed by event.")
        return
    for event, groups in table["hooks"].items():
        if event not in EVENTS:
            left_out += [shorten(event)] if groups else []
            continue
        for group in _objects(groups):
            for entry in _objects(group.get("hooks", group)):
                if (kind := entry.get("type", "command")) != "command":
                    left_out.append(f"{event} of type {shorten(str(kind))}")
                    continue
                values = {key: entry[key] for key in OWN_KEYS if key in entry}
                try:
                    yield event, Hook.model_validate(values | {"matcher": group.get("matcher") or ""})
                except ValidationError as error:
                    faults.append(f"A {event} hook of {origin} does not run: {explain(error)}.")
    if left_out and table["trusted"]:
        ignored.append(f"These hooks of {origin} are not supported: {', '.join(list(dict.fromkeys(left_out))[:20])}.")


def _objects(value: object) -> list[dict[str, Any]]:
    """Anything else becomes an empty object, which is then named for its lack of a command."""
    return [item if isinstance(item, dict) else {} for item in (value if isinstance(value, list) else [value])]
