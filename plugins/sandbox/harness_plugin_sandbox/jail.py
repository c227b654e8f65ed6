"""Builds bubblewrap's command line.

The root starts empty, and only what builds need is put in. A read-only copy of the whole disk would leave
every secret that we did not think of readable, and every Unix socket (Docker's, D-Bus, ssh-agent) usable.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness_core import UsageError, in_thread
from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_files.programs import find_program
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.mounts import Mounts, outermost
from harness_plugin_files.workspace.watch import Watch
from harness_plugin_sandbox.settings import Settings
from harness_plugin_shell import Launch, Process
from harness_plugin_shell.backend import start_with_cleanup
from harness_plugin_shell.host import host_shell, host_system, spawn

SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /snap /nix/store /run/current-system /home/linuxbrew"
TOOLCHAINS = """
    .cargo/registry .cargo/git .rustup .nvm .volta .bun/install .pyenv .rbenv .asdf .sdkman go/pkg/mod .m2/repository
    .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise .local/share/fnm .config/git/ignore
"""
"""Under the home folder."""
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
SYSTEM_SECRETS = """/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/pki/tls/private
    /etc/letsencrypt /etc/NetworkManager /etc/wireguard /etc/kubernetes /etc/krb5.keytab /etc/environment"""
ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


class Jail:
    def __init__(self, settings: Settings, workspace: Path) -> None:
        self._settings, self._workspace = settings, str(workspace)
        self._readable, self._writable = (
            [str((workspace / path.expanduser()).resolve()) for path in paths]
            for paths in (settings.readable, settings.writable)
        )
        self._program = find_program("bwrap", self._workspace) or ""

    async def check(self) -> str:
        if is_too_broad(self._workspace):
            raise UsageError(f"A sandbox would protect nothing with {self._workspace} as its workspace.")
        for path in (path for path in self._readable + self._writable if not os.path.exists(path)):
            raise UsageError(f"{path}, which the sandbox's settings name, does not exist.")
        if sys.platform != "linux":
            problem = "bubblewrap exists only on Linux"
        elif not self._program:
            problem = "bubblewrap (bwrap) is not installed"
        else:
            said = bytearray()
            trial = [*self._base(), *_mount("--ro-bind", _existing(SYSTEM.split())), "/bin/sh", "-c", ":"]
            if not await (await spawn(trial, "/", {}, said.extend)).wait():
                network = "" if self._settings.network else ", no network (each command has its own localhost)"
                return f"{host_system()}, in a sandbox: it can write only the workspace (not .git) and /tmp{network}"
            problem = f"bubblewrap fails here ({said.decode(errors='replace').strip()})"
        raise UsageError(f"There is no working sandbox: {problem}. Fix that, or choose another with shell.backend.")

    async def start(self, launch: Launch) -> Process:
        watch, token = Watch.of(launch.run.harness.config), object()
        return await start_with_cleanup(self._start(launch, watch, token), lambda: watch.end(token))

    async def _start(self, launch: Launch, watch: Watch, token: object) -> Process:
        rules, scratch = Rules.of(launch.run), launch.scratch() / "tmp"
        guarded = await watch.begin(launch.run, token, self._readable)
        mounts = await in_thread(lambda: list(self._mounts(rules, guarded, scratch)))
        environment = launch.inherited | {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache"} | launch.variables
        # These would also load libraries, perhaps from the workspace, into bubblewrap itself.
        for name in [name for name in environment if name.startswith("LD_")]:
            mounts += ["--setenv", name, environment.pop(name)]
        command = [*self._base(), *mounts, "--chdir", launch.directory, host_shell(), *launch.arguments]
        return await spawn(command, "/", environment, launch.output)

    def _can_be_redirected(self, path: str) -> bool:
        """A command could turn `.venv/bin`, which is on the PATH, into a link to any folder that it wants to see."""
        steps = [os.path.realpath(step) for step in (Path(path), *Path(path).parents)]
        return any(inside(step, top) for step in steps for top in (self._workspace, *self._writable))

    def _base(self) -> list[str]:
        network = ["--share-net"] if self._settings.network else []
        # Without a capability, root could still change the host's kernel through these.
        kernel = _mount("--ro-bind", _existing(["/proc/sys", "/proc/sysrq-trigger"]))
        return [self._program, *ISOLATION, *network, "--proc", "/proc", *kernel, "--dev", "/dev"]

    def _mounts(self, rules: Rules, guarded: Mounts, scratch: Path) -> Iterator[str]:
        """A later mount covers an earlier one, so they go from the shortest path to the longest."""
        scratch.mkdir(exist_ok=True)
        wanted = [*SYSTEM.split(), *_toolchains(), *rules.roots, *self._readable]
        wanted += [os.path.realpath("/etc/resolv.conf")] if self._settings.network else []
        outside = [path for path in _existing(wanted) if not self._can_be_redirected(path)]
        shown, writable = outermost(outside), [self._workspace, *self._writable]
        home = os.path.expanduser("~")
        private = [*rules.private, *SYSTEM_SECRETS.split(), home]
        covered = [path for path in _existing(private) if any(inside(path, top) for top in shown + self._writable)]
        hidden = outermost([*(path for path in covered if path not in outside), *guarded.hidden])
        # What was asked for by name shows even within a hidden folder, like the skills in the data folder.
        shown += [path for path in outside if any(inside(path, top) for top in hidden)]

        # A cache that the user has made writable may hold the harness's own environment, as uv's does.
        environment = outermost(map(os.path.realpath, rules.imports.environment)) if self._writable else []
        read_only = [path for path in environment if any(inside(path, top) for top in self._writable)]
        plan = dict.fromkeys(shown, "--ro-bind") | dict.fromkeys(writable, "--bind")
        plan |= dict.fromkeys(read_only + guarded.read_only, "--ro-bind")
        yield from ("--bind", str(scratch), "/tmp")
        for path in sorted({*plan, *hidden}, key=len):
            if path == self._workspace and guarded.pinned:
                # The real mount covers these, so files can still be renamed and linked from one folder to another.
                yield from ("--bind", path, path)
                yield from (word for folder in reversed(guarded.pinned) for word in ("--tmpfs", folder))
            if path not in hidden:
                yield from (plan[path], path, path)
            else:
                yield from ("--tmpfs", path) if os.path.isdir(path) else ("--ro-bind", "/dev/null", path)
        for path in [*filter(os.path.isdir, hidden), "/"]:
            yield from ("--remount-ro", path)


def _toolchains() -> Iterator[str]:
    home = os.path.expanduser("~")
    yield from (os.path.join(home, name) for name in TOOLCHAINS.split())
    for folder in (os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)):
        if not inside(home, folder) and folder != "/tmp":
            yield folder
            if os.path.basename(folder) == "bin":
                yield from (os.path.join(os.path.dirname(folder), name) for name in BESIDE_BIN)


def _existing(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if os.path.exists(path)]


def _mount(option: str, paths: list[str]) -> list[str]:
    return [word for path in paths for word in (option, path, path)]
