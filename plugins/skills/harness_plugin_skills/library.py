"""Where skills and commands are looked for, and the one scan that simultaneous runs share."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness_core import Alert, Config, Plugins, Run, UsageError, hookspec, in_thread
from harness_plugin_skills.catalogue import Catalogue, Source, scan

USUAL = (".agents/skills", ".harness/skills", ".claude/skills")
SHARED_FOR = 1.0
"""Seconds for which simultaneous runs share one scan."""


class Specs:
    """The hooks that this plugin adds."""

    @hookspec
    def harness_skill_folders(self) -> Iterable[dict[str, Any]]:
        """More skills. Each item has a `path`, and may have a `prefix` for the names and `variables` for the texts."""
        return ()

    @hookspec
    def harness_command_folders(self) -> Iterable[dict[str, Any]]:
        """More commands, in the same form."""
        return ()


def _source(config: Config, path: Path, prefix: str = "", variables: dict[str, str] | None = None) -> Source:
    boundary = config.workspace if Path(path).is_relative_to(config.workspace) else None
    return Source(Path(path), boundary, prefix, variables or {})


def _sources(plugins: Plugins, folders: list[Path], users: list[Path], hook: str) -> list[Source]:
    config = plugins.config
    own = [Source(each, None) if each in users else _source(config, each) for each in dict.fromkeys(folders)]
    return own + [_source(config, **item) for _, item in plugins.collect(hook)]


def command_sources(plugins: Plugins, *, usual: bool) -> list[Source]:
    """The workspace's, the user's, then those of other plugins."""
    config = plugins.config
    users = [config.user_file.parent / "commands", Path.home() / ".claude/commands", Path.home() / ".codex/prompts"]
    folders = [config.workspace / ".harness/commands", config.workspace / ".claude/commands", *users] if usual else []
    return _sources(plugins, folders, users, "harness_command_folders")


def given_folders(config: Config, paths: Sequence[str]) -> list[Path]:
    """Those of `skills.paths`. Raises `UsageError` for one that is missing."""
    given = [Path(os.path.normpath(config.workspace / os.path.expanduser(path))) for path in paths]
    for folder in given:
        if not folder.is_dir():
            raise UsageError(f"skills.paths names {folder}, which is not a folder.")
    return given


def skill_sources(plugins: Plugins, given: list[Path], *, usual: bool) -> list[Source]:
    """The first to have a name wins: those given, the workspace's, the user's, then those of other plugins."""
    config = plugins.config
    users = [config.user_file.parent / "skills", Path.home() / USUAL[0], Path.home() / USUAL[2]]
    folders = given + [config.workspace / name for name in USUAL] + users if usual else given
    return _sources(plugins, folders, users, "harness_skill_folders")


class Library:
    """The latest scan of some folders of skills."""

    def __init__(self, sources: list[Source], index_chars: int) -> None:
        self._sources, self._index_chars = sources, index_chars
        self._catalogue = Catalogue()
        self._scanned_at = -SHARED_FOR
        self._scanning: asyncio.Future[Catalogue] | None = None
        self._warned: set[str] = set()

    def scan(self) -> Catalogue:
        """Read the folders now, parsing only the files that have changed. This blocks."""
        self._catalogue = scan(self._sources, self._index_chars, self._catalogue)
        self._scanned_at = time.monotonic()
        return self._catalogue

    def recent(self) -> Catalogue:
        """The latest scan if it is fresh, or else a new one."""
        return self._catalogue if time.monotonic() - self._scanned_at < SHARED_FOR else self.scan()

    async def of(self, run: Run) -> Catalogue:
        """A run's skills. They stay the same throughout, so that its tools and instructions do not change."""
        if Library not in run.state:
            run.state[Library] = found = await self._present(alone=len(run.harness.running) <= 1)
            for fault in () if run.held else found.faults:
                if fault not in self._warned:
                    self._warned.add(fault)
                    run.emit(Alert(fault))
        catalogue: Catalogue = run.state[Library]
        return catalogue

    async def _present(self, *, alone: bool) -> Catalogue:
        if not alone and time.monotonic() - self._scanned_at < SHARED_FOR:
            return self._catalogue
        if not any(os.path.isdir(source.folder) for source in self._sources):  # Not worth a thread.
            self._catalogue, self._scanned_at = Catalogue(), time.monotonic()
            return self._catalogue
        scanning = self._scanning
        if not scanning or scanning.done() or scanning.get_loop() is not asyncio.get_running_loop():
            scanning = self._scanning = in_thread(self.scan)
        return await asyncio.shield(scanning)
