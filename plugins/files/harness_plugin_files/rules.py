"""Which paths are confined, protected, secret or the harness's own. Approvals and sandboxes use these too.

Paths here are absolute strings with their symlinks resolved. Whatever restricts compares them without case or Unicode
normalisation, because `.GIT` is `.git` on most Macs.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from harness_core import Action, Effect, Plugins, Run, ToolError, UsageError, Verdict
from harness_plugin_files.globs import Globs
from harness_plugin_files.locating import advice_on_outside
from harness_plugin_files.paths import fold, inside, is_too_broad, may_be_inside, names_below, parents
from harness_plugin_files.scratch import expand_scratch, make_scratch_folder, scratch_folder
from harness_plugin_files.settings import Settings
from harness_plugin_files.walk import with_slashes
from harness_plugin_files.workspace import names

if TYPE_CHECKING:  # The modules that look at the disk are imported when first used, since many runs judge no path.
    from harness_plugin_files.workspace.imports import Imports
    from harness_plugin_files.workspace.links import Links

__all__ = ["GIT_CREDENTIAL", "Rules", "inside", "is_too_broad", "settings_of"]

GIT_CREDENTIAL = re.compile(rb"https?://[^/\s]+@|extraheader|(password|token)\s*[=\n]", re.IGNORECASE)


def settings_of(plugins: Plugins) -> Settings:
    """The `[files]` table, whether that plugin is in use, disabled or replaced."""
    if not (plugin := plugins.get("files")) or plugin.settings is None:
        return plugins.config.resolve("files", Settings)
    # A replacement has its own model for the table, and the kernel has checked the table against that.
    return Settings.model_construct(**{k: v for k, v in plugin.settings if k in Settings.model_fields})


def added_folders(plugins: Plugins) -> list[str]:
    """The folders of `--add-dir`, resolved. Raises `UsageError` for one that will not do."""
    workspace = plugins.config.workspace
    named = [os.path.normpath(workspace / path.expanduser()) for path in settings_of(plugins).extra_folders]
    folders = [os.path.realpath(path) for path in named]
    for path, folder in zip(named, folders, strict=True):
        above = map(os.path.realpath, parents(path))
        if path != folder and any(inside(step, str(top)) for step in above for top in (workspace, *folders)):
            raise UsageError(f"{path} leads through a link that the agent could change. Add {folder} instead.")
        if not os.path.isdir(folder):
            raise UsageError(f"{folder}, which --add-dir or files.extra_folders names, is not a folder.")
        if is_too_broad(folder):
            raise UsageError(f"{folder} holds all of your files. Add only the folders in it that the task needs.")
    return [folder for folder in folders if not inside(folder, str(workspace))]


class Rules:
    """The rules of one run. Get them with `Rules.of(run)`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.workspace = str(run.workspace)
        self.settings = settings_of(run.harness.plugins)
        self.protected_patterns = Globs(self.settings.protected, restricting=True)
        self.secret_patterns = Globs(self.settings.secret, restricting=True)
        self.withheld: list[Globs] = []
        """More paths to treat as secret. A policy that denies reading some puts them here: searches skip them."""
        self.confirmed: dict[str, Collection[str]] = {}
        """By call id, paths that a command visibly writes. A policy that has the user confirm it puts them here."""
        self.unwritable: dict[str, Collection[str]] = {}
        """By call id, files and folders that a command cannot change. Its sandbox puts them here, for rewind."""
        self.links: Links | None = None
        """The workspace's links. They are looked for when first needed."""

    @classmethod
    def of(cls, run: Run) -> "Rules":
        """The run's rules, which are made on first use."""
        if cls not in run.state:
            run.state[cls] = cls(run)
        rules: Rules = run.state[cls]
        return rules

    @property
    def roots(self) -> list[str]:
        """The folders that plugins have opened for reading."""
        return [os.path.realpath(root) for root in self._run.readable_roots]

    @cached_property
    def added(self) -> list[str]:
        """The folders that the user has added to the workspace."""
        return added_folders(self._run.harness.plugins)

    @property
    def scratch(self) -> str:
        """The session's scratch folder, which may not exist yet."""
        return str(scratch_folder(self._run))

    @property
    def extra_folders(self) -> list[str]:
        """The folders beside the workspace that tools may change: those added, and the scratch folder. All exist."""
        return [*self.added, str(make_scratch_folder(self._run))]

    @property
    def imports(self) -> "Imports":
        """Where this Python imports from."""
        from harness_plugin_files.workspace.imports import imports_in

        return imports_in(self.workspace, self._own_packages)

    @cached_property
    def _own_packages(self) -> frozenset[str]:
        points = [plugin.entry_point for plugin in self._run.harness.plugins.all.values() if plugin.entry_point]
        return frozenset({"harness_core", *(point.module.partition(".")[0] for point in points)})

    @cached_property
    def too_broad(self) -> bool:
        """Whether the workspace is the home folder, or above it."""
        return is_too_broad(self.workspace)

    @cached_property
    def private(self) -> list[str]:
        """The harness's data folder, the user's configuration, and the store's files."""
        config = self._run.harness.config
        paths = [config.home, config.user_file.parent, config.user_file]
        if (store := config.core.store) and store != ":memory:" and "://" not in store:
            database = Path(store).expanduser().resolve()
            paths += [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal", "-owners")]
        return list(dict.fromkeys(map(os.path.realpath, paths)))

    @cached_property
    def _folded_private(self) -> tuple[str, ...]:
        return tuple(map(fold, self.private))

    def fixed_places(self) -> list[str]:
        """What is protected for where it is, whatever its name. These are not resolved, and may not exist."""
        active = self._run.harness.plugins.active
        trusted = [name for plugin in active for name in getattr(plugin.instance, "trusted_files", ())]
        skills = [root for root in self.roots if not inside(self.workspace, root)]
        return [*(os.path.join(self.workspace, name) for name in trusted), *skills, *self.imports.in_workspace]

    def relative(self, path: str) -> str:
        """The path from the workspace, with `/`; outside it, the whole path."""
        if not inside(path, self.workspace):
            return with_slashes(path)
        return with_slashes(path[len(self.workspace) :].lstrip(os.sep)) or "."

    def _aliases(self, path: str) -> list[str]:
        """The path, and those by which the workspace's links reach it. A restriction on one holds for all."""
        if not self.links:
            from harness_plugin_files.workspace.links import find_links

            self.links = find_links(self.workspace)
        return [path, *self.links.other_names(path)]

    def matches(self, globs: Globs, path: str) -> bool:
        """Whether patterns that restrict cover the path, under any of its names."""
        return any(self._covers([globs], alias) for alias in self._aliases(path))

    def _covers(self, patterns: list[Globs], path: str) -> bool:
        return any(globs.covers(self._from_workspace(path), os.path.isdir(path)) for globs in patterns if globs.lines)

    def _from_workspace(self, path: str) -> str:
        """Like `relative`, in any spelling of the workspace."""
        if inside(path, self.workspace) or not may_be_inside(path, self.workspace):
            return self.relative(path).lstrip("/")
        return "/".join(names_below(path, self.workspace))

    def is_readable(self, path: str) -> bool:
        """Whether it lies in the workspace, an extra folder or a readable root."""
        return self.is_writable(path) or any(inside(path, root) for root in self.roots)

    def is_writable(self, path: str) -> bool:
        """Whether it lies in the workspace or an extra folder."""
        return inside(path, self.workspace) or any(inside(path, top) for top in (*self.added, self.scratch))

    def is_private(self, path: str, *, reading: bool = True) -> bool:
        """Whether it is the harness's own. A workspace or a readable root that lies within a private folder is not."""
        if not fold(path).startswith(self._folded_private):  # Nearly every file of a search.
            return False
        for private in self.private:
            if may_be_inside(path, private):
                places = [self.workspace, self.scratch, *(self.roots if reading else ())]
                if not any(inside(path, place) and not inside(private, place) for place in places):
                    return True
        return False

    def is_secret(self, path: str) -> bool:
        """Whether it is a file that usually holds secrets, or a folder of them."""
        return any(map(self.is_secret_by_name, self._aliases(path)))

    def is_secret_by_name(self, path: str) -> bool:
        """The same, leaving aside the links that lead to it."""
        return _has_secret_name(path) or self.is_listed_as_secret(path)

    def is_listed_as_secret(self, path: str) -> bool:
        """Whether the user's own patterns or rules make this very name secret."""
        if not (self.settings.secret or self.withheld):  # Every file of a search comes here.
            return False
        return self._covers([self.secret_patterns, *self.withheld], path)

    def is_hidden(self, path: str) -> bool:
        """Whether its content must not be shown without a confirmation."""
        return self.is_secret(path) or self.is_private(path)

    def is_protected(self, path: str) -> bool:
        """Whether changing it needs a confirmation. This may run git or read the libraries, so prefer a thread."""
        return bool(self._why_protected(path))

    def is_protected_by_name(self, path: str) -> bool:
        """Whether its name alone makes it so, leaving aside the links that lead to it."""
        return self._has_protected_name(path) or self._covers([self.protected_patterns], path)

    def _why_protected(self, path: str) -> str:
        from harness_plugin_files.workspace.repositories import paths_git_obeys, repositories_above

        aliases = self._aliases(path)
        if any(map(self._has_protected_name, aliases)):
            return "it steers an agent, or another program runs it unasked"
        if self.matches(self.protected_patterns, path):
            return "the setting files.protected lists it"
        trees = repositories_above(path, self.workspace)
        if _lies_in(path, [place for tree in trees for place in paths_git_obeys(tree, self.workspace)]):
            return "git runs it, or takes its configuration from it"
        if _lies_in(path, self.fixed_places()):
            return "the harness runs it, or takes instructions from it"
        if any(map(self.imports.protects, aliases)):
            return "Python would import it into the harness in place of a library. Another name would not ask"
        return ""

    def _has_protected_name(self, path: str) -> bool:
        # The scratch folder lies in the data folder, which may be called `.harness`.
        in_scratch = not inside(path, self.workspace) and inside(path, self.scratch)
        steps = ["", *fold(path[len(self.scratch) :] if in_scratch else self._from_workspace(path)).split("/")]
        steps = steps[:-1] if _is_checkpoint(path) else steps
        return any(names.is_protected_name(parent, name) for parent, name in pairwise(steps))

    def action(self, effect: Effect, given: str, *, follow: bool = True) -> Action:
        """The description of a call on a path as the model gave it. Without `follow`, a link stands for itself."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = os.path.expanduser(given) if given.startswith("~/") else expand_scratch(given, self._run)
        link = self._locate(os.path.join(self.workspace, named))
        if not follow or not os.path.islink(link):
            return Action(effect, [link])
        # Policies see only the target, and the link may be newer than this run's look at the links.
        sensitive = self.is_secret(link) or (effect == "write" and self.is_protected(link))
        return Action(effect, [os.path.realpath(link)], approval=sensitive or None)

    def _locate(self, path: str) -> str:
        """An absolute path, with all but its last name resolved."""
        folder, name = os.path.split(path.rstrip(os.sep) or path)
        return os.path.normpath(os.path.join(os.path.realpath(folder), name))

    def verdict(self, action: Action) -> Verdict | None:
        """What the rules say of a call's paths."""
        if action.effect == "session":
            return None
        writing = action.effect == "write"
        # A tool should have resolved its paths, but confinement does not rest on that.
        resolve = self._locate if writing else os.path.realpath
        paths = [resolve(os.path.join(self.workspace, path)) for path in action.paths]
        outside = [path for path in paths if not (self.is_writable if writing else self.is_readable)(path)]
        for path in outside:
            if action.effect != "read" or not names.is_in_library(fold(with_slashes(path))) or self.is_private(path):
                reason = f"{path} is outside the workspace ({self.workspace})."
                return Verdict("deny", reason, advice=advice_on_outside(path, self.workspace, writing=writing))
        for path in paths:
            if self.is_private(path, reading=not writing):
                return Verdict("confirm", f"{self.relative(path)} is the harness's own data or configuration.")
            if self.is_secret(path) and (not writing or os.path.lexists(path)):
                return Verdict("confirm", f"{self.relative(path)} usually holds secrets.")
            if writing and (reason := self._why_protected(path)):
                return Verdict("confirm", f"{self.relative(path)} is protected: {reason}.")
        for path in outside:
            return Verdict("ask", f"{path} is outside the workspace, among installed libraries.")
        for link in filter(os.path.islink, paths):
            return Verdict("ask", f"{self.relative(link)} is a link to {self.relative(os.path.realpath(link))}.")
        if writing and self.too_broad:
            return Verdict("ask", f"The workspace is all of {self.workspace}, so every write asks.")
        return None


def _lies_in(path: str, places: list[str]) -> bool:
    folded = fold(path)
    return any(inside(folded, fold(name)) for place in places for name in (place, os.path.realpath(place)))


def _has_secret_name(path: str) -> bool:
    folded = fold(with_slashes(path))
    name = folded[folded.rfind("/") + 1 :]
    if names.is_secret_name(name) and not os.path.isdir(path):
        return True
    if name == "config" and "/.git/" in folded and os.path.isfile(path):
        return bool(GIT_CREDENTIAL.search(Path(path).read_bytes()))
    return names.is_in_secret_folder(folded)


def _is_checkpoint(path: str) -> bool:
    """PyTorch's files end in `.pth` too. They are archives or pickles, and Python's own are text."""
    if path.endswith(".pth") and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(4).startswith((b"PK\x03\x04", b"\x80"))
    return False
