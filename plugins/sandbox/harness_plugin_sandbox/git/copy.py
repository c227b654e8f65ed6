"""The git folder that commands get in place of the real one, and keeping the two in step.

Mounts alone cannot make a real git folder safe to write: git replaces its files by renaming, so the folder itself would
have to be writable, and a new file there (`commondir`) redirects all configuration. So the real one is never writable.
The copy holds the refs and the index, and borrows the objects, so its size does not depend on the history.
"""

import os
import re
import tempfile
import time
from pathlib import Path

from harness_plugin_files.paths import inside, parents
from harness_plugin_files.rules import GIT_CREDENTIAL, Rules
from harness_plugin_files.workspace.mounts import Mounts
from harness_plugin_sandbox.binds import INSIDE, Bind
from harness_plugin_sandbox.folder import Folder
from harness_plugin_sandbox.git import checks, configuration, transfer
from harness_plugin_sandbox.git.repository import Git, Refused, Repository
from harness_plugin_sandbox.git.state import OBJECT_ID, STASH, STASH_LOG, GitFolder, State, log_entries

SHOWN = ("hooks", "modules", "worktrees")
"""Folders of the real repository that the copy shows, read-only."""
REFLOG_BYTES = 32_000


class Copy:
    """One repository's copy. Making one blocks, as does each method."""

    def __init__(self, repository: Repository, workspace: str, *, is_mounted: bool) -> None:
        self.repository, self._workspace, self._is_mounted = repository, workspace, is_mounted
        self.unsupported = repository.unsupported_feature()
        """If this names a feature, commands get the real git folder, read-only."""
        self.is_wrecked = False
        self._temporary = tempfile.TemporaryDirectory(prefix="harness-git-", ignore_cleanup_errors=True)
        top, owner = os.path.realpath(self._temporary.name), repository.owner
        self._private = Folder(top, owner)
        for name in ("empty", "own", "common/refs/heads", "common/refs/tags", *(f"common/{name}" for name in SHOWN)):
            self._private.make_folder(name)
        common = Folder(f"{top}/common", owner)
        self._copy = GitFolder(common, common if repository.own == repository.common else Folder(f"{top}/own", owner))
        self._real, self._git = repository.folder, Git(repository, workspace, f"{top}/empty")
        self._borrowed = f"{INSIDE}/{os.path.basename(top)}" if is_mounted else f"{repository.common}/objects"
        self.git_folder = repository.own if self.unsupported else self._copy.own.path
        """Where git is to work if the copy is not mounted."""

        self._base = State("", {}, [], {})
        """What the copy held when the two were last in step. Its index of then is the private file `index`."""
        self._staged: set[checks.Entry] = set()
        """The entries of that index, once they have been listed."""
        self._real_index: bytes | None = None
        self._real_config: bytes | None = None
        self._given_config = b""
        self._real_signature: list[object] = []
        self._copy_signature: list[object] = []
        self._hidden: list[str] = []
        self._read_only: list[str] = []
        self._made: set[str] = set()
        """Tips that commands have made, which they may also discard."""
        self._replaced: set[tuple[str, str]] = set()
        """Names and tips of the user's, which commands have moved on from. Each must stay reachable."""

    def close(self) -> None:
        """Remove the copy."""
        self._temporary.cleanup()

    def binds(self) -> list[Bind]:
        """The mounts that put the copy in the real folder's place."""
        real = self.repository
        if self.unsupported:
            binds = [Bind(real.common, real.common), Bind(f"{self._copy.common.path}/config", f"{real.common}/config")]
        else:
            binds = [Bind(self._copy.common.path, real.common, True), Bind(f"{real.common}/objects", self._borrowed)]
            # Each is always a mount point, so that no command can put a link where the next one's mount goes.
            for path in (f"{real.common}/{name}" for name in SHOWN):
                is_folder = os.path.isdir(path) and not os.path.islink(path)
                binds.append(Bind(path if is_folder else f"{self._private.path}/empty", path))
            binds += [Bind(self._copy.own.path, real.own, True)] if real.own != real.common else []
        configurations = real.submodule_configurations()
        binds += [Bind(os.devnull, path) for path in configurations if GIT_CREDENTIAL.search(Path(path).read_bytes())]
        above = [folder for folder in parents(self._workspace) if inside(folder, real.tree)]
        files = [f"{folder}/{name}" for folder in above for name in (".git", ".gitignore", ".gitattributes")]
        return binds + [Bind(path, path) for path in files if os.path.isfile(path) and not os.path.islink(path)]

    def bring_up_to_date(self, guarded: Mounts) -> None:
        """Give the copy what has changed in the real repository, for a command that has these mounts."""
        tree, self._read_only = self.repository.tree, guarded.read_only
        hidden = [os.path.relpath(path, tree) for path in guarded.hidden if inside(path, tree)]
        signature = self._real.signature() + self._real.common.signature("info/exclude")
        if signature == self._real_signature and hidden == self._hidden:
            return
        self._give_configuration(hidden)
        if not self.unsupported:
            self._give_state(self._real.read())
            if (index := self._real.own.read("index")) != self._real_index or hidden != self._hidden:
                self._give_index(index, hidden)
        self._real_signature, self._hidden = signature, hidden

    def _give_configuration(self, hidden: list[str]) -> None:
        real, copy = self._real.common, self._copy.common
        if (config := real.read("config") or b"") != self._real_config:
            self._settings = configuration.settings_for(self.repository.own, self._workspace)
            if not self._is_mounted:  # The repository's own setting comes later, and so holds.
                self._settings.insert(0, ("core.hookspath", f"{self.repository.common}/hooks"))
            if self._copy.own is not copy and inside(real.path, self._workspace):
                # The main working tree is in sight too, but its index is not in this copy. Git must not work there.
                self._settings.append(("core.bare", "true"))
            self._real_config, self._given_config = config, configuration.as_file(self._settings)
            copy.write("config", self._given_config)
        personal = Path(os.path.expanduser(dict(self._settings).get("core.excludesfile", "~/.config/git/ignore")))
        is_personal = personal.is_absolute() and not inside(os.path.realpath(personal), self._workspace)
        lines = [personal.read_bytes() if is_personal and personal.is_file() else b"", real.read("info/exclude") or b""]
        # Or `git add .` would fail on the secret files, which are devices in the sandbox.
        lines += [os.fsencode("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in hidden]
        copy.write("info/exclude", b"\n".join([*lines, b""]))
        copy.write("objects/info/alternates", os.fsencode(f"{self._borrowed}\n"))
        for name in ("info/attributes", "shallow"):
            copy.write(name, real.read(name))
        if self._copy.own is not copy:
            self._copy.own.write("commondir", b"../..\n" if self._is_mounted else b"../common\n")
            self._copy.own.write("gitdir", self._real.own.read("gitdir"))

    def _give_state(self, real: State) -> None:
        common, own, base = self._copy.common, self._copy.own, self._base
        if (real.refs, real.stashes) != (base.refs, base.stashes):
            refs = real.refs | ({STASH: real.stashes[-1][0]} if real.stashes else {})
            packed = "".join(f"{value} {name}\n" for name, value in refs.items() if OBJECT_ID.fullmatch(value))
            common.write("packed-refs", os.fsencode(packed))
            loose = {name: os.fsencode(f"{v}\n") for name, v in refs.items() if name == STASH or v.startswith("ref:")}
            for name in {*common.files("refs"), *loose}:
                common.write(name, loose.get(name))
            common.write(STASH_LOG, self._real.common.read(STASH_LOG))
        if (real.head, real.refs) != (base.head, base.refs):
            own.write("HEAD", os.fsencode(f"{real.head}\n"))
            own.write("logs/HEAD", self._real.own.read("logs/HEAD", last=REFLOG_BYTES))
            if own is not common:
                common.write("HEAD", self._real.common.read("HEAD"))
        self._copy.write_operation(base.operation, real.operation)
        self._base = real

    def _give_index(self, index: bytes | None, hidden: list[str]) -> None:
        # Git compares the index's time with those of files, to know which it must read again.
        modified = os.stat(f"{self.repository.own}/index").st_mtime_ns if index else None
        self._private.write("index", index)
        if index and (hidden or not inside(self.repository.tree, self._workspace)):
            # What a command cannot see would look deleted, and `git commit -a` would record that.
            file, prefixes = f"{self._private.path}/index", tuple(f"{path}/" for path in hidden)
            paths = {e.path for e in transfer.index_entries(self._git, file) if e.stage == "0"}
            unseen = "".join(f"{p}\0" for p in paths if f"{p}/".startswith(prefixes) or self._is_outside(p))
            self._git("update-index", "--skip-worktree", "-z", "--stdin", given=unseen, GIT_INDEX_FILE=file)
        self._copy.own.write("index", self._private.read("index"), modified_ns=modified)
        self._real_index, self._staged = index, set()

    def _is_outside(self, path: str) -> bool:
        return not inside(f"{self.repository.tree}/{path}", self._workspace)

    def take_changes(self, rules: Rules) -> list[str]:
        """Carry what commands have done into the real repository. Returns what the model should know of it."""
        if self.unsupported or self.is_wrecked or (signature := self._copy.signature()) == self._copy_signature:
            return []
        self._copy_signature = signature
        # These are read before the objects are taken, so that a job's next commit cannot come between the two.
        state, index, config = self._copy.read(), self._copy.own.read("index"), self._copy.common.read("config")
        notes, began = [], time.time() - 2  # Some file systems keep times in steps of two seconds.
        try:
            is_whole = config is not None and self._copy.common.read("objects/info/alternates")
            if not (is_whole and checks.is_valid_head(state.head)):
                raise Refused("it damaged the git folder")
            transfer.take_objects(self._git, self._copy.common, self._private)
            if state != self._base or index != self._private.read("index"):
                notes += self._take(state, index, rules)
        except (Refused, OSError, ValueError) as reason:
            self.is_wrecked = True
            commits = [state.refs.get(name, "") for name in checks.changed_refs(self._base, state)]
            commits += [commit for commit, _ in state.stashes if commit not in dict(self._base.stashes)]
            made = ", ".join(commit[:12] for commit in commits[:5] if OBJECT_ID.fullmatch(commit))
            return [
                f"The sandbox did not keep what this did in git, because {reason}. Files in the working tree stay as "
                f"they are now; see `git status`.{f' It had made or moved to {made}.' if made else ''}"
            ]
        finally:
            self.repository.return_to_owner(began)
        if config and config != self._given_config:
            self._given_config = config
            notes.append("The change to git's configuration holds only in this sandbox, not in the user's repository.")
        return notes

    def _take(self, state: State, index: bytes | None, rules: Rules) -> list[str]:
        git, base, real, real_index = self._git, self._base, self._real.read(), f"{self.repository.own}/index"
        self._private.write("next-index", index)
        before = self._staged or transfer.index_entries(git, f"{self._private.path}/index")
        after = transfer.index_entries(git, f"{self._private.path}/next-index")
        if state == base and before == after:  # Git has only refreshed what it knows of the files.
            self._private.write("index", index)
            return []
        moved = [name for name in checks.changed_refs(base, state) if real.refs.get(name) != base.refs.get(name)]
        parts = [part for part in ("head", "stashes", "operation") if getattr(state, part) != getattr(base, part)]
        moved += [f"the {part}" for part in parts if getattr(real, part) != getattr(base, part)]
        if moved or real.head != base.head:
            raise Refused(f"{moved[0] if moved else 'HEAD'} was changed outside the sandbox at the same time")
        checks.check_operation(base, state)
        committed = checks.entries_of_new_commits(git, checks.new_tips(git, base, state))
        checks.check_entries([*after - before, *committed], before, self.repository.tree, rules, self._read_only)

        if before != after:
            was_in_step = self._real.own.read("index") == self._real_index
            transfer.update_index(git, real_index, before, after)
            self._real_index = self._real.own.read("index") if was_in_step else None
        self._private.write("index", index)
        self._staged = after
        last = log_entries(self._copy.own.read("logs/HEAD", last=REFLOG_BYTES))[-1:]
        is_a_commit = last and last[0][1].startswith("commit")
        try:
            transfer.update_refs(git, base, state, last[0][1] if is_a_commit else "Changed in a sandbox")
            self._real.write_operation(base.operation, state.operation)
        finally:
            notes = self._keep_history(base, state)
        self._base = state
        if outside := sorted({entry.path for entry in before ^ after if self._is_outside(entry.path)}):
            notes.append(
                f"The sandbox cannot update files outside the workspace, such as {outside[0]}, so the user's git now "
                "shows them as changed. Switch back, or tell the user."
            )
        return notes

    def _keep_history(self, before: State, after: State) -> list[str]:
        def tips(state: State) -> set[tuple[str, str]]:
            named = [*state.refs.items(), ("HEAD", state.head), *((STASH, commit) for commit, _ in state.stashes)]
            return {(name, tip) for name, tip in named if OBJECT_ID.fullmatch(tip)}

        old, new = tips(before), tips(after)
        self._replaced |= {(name, tip) for name, tip in old - new if f"{name} {tip}" not in self._made}
        self._made |= {f"{name} {tip}" for name, tip in new - old}
        notes = []
        for name, tip in sorted(self._replaced - new) if old - new else ():
            if kept := transfer.keep_if_unreachable(self._git, name, tip):
                self._replaced.remove((name, tip))
                notes.append(f"What {name.removeprefix('refs/heads/')} held before is kept as {kept}.")
        return notes
