"""What the settings open to the commands of any sandbox: paths, hosts, package caches, and the user's name in git."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from harness_core import Config, UsageError, private_folder
from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_files.rules import Rules
from harness_plugin_sandbox.binds import INSIDE, Bind
from harness_plugin_sandbox.folder import Folder
from harness_plugin_sandbox.git import configuration
from harness_plugin_sandbox.network.allow_list import AllowList
from harness_plugin_sandbox.network.gateway import Gateway
from harness_plugin_sandbox.network.packages import CACHES, CERTIFICATE_VARIABLES, Packages, cargo_home, find_packages
from harness_plugin_sandbox.settings import Settings

__all__ = ["CERTIFICATE_VARIABLES", "SYSTEM", "Provisions", "can_be_redirected", "existing"]

CACHE_FOLDER = "sandbox-caches-1"
"""The number is the format's version."""
SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /snap /nix/store /run/current-system /home/linuxbrew"
TOOLCHAINS = """
    .cargo/registry .cargo/git .rustup .nvm .volta .bun/install .pyenv .rbenv .asdf .sdkman go/pkg/mod .m2/repository
    .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/mise .local/share/fnm .config/git/ignore
"""
"""Under the home folder."""
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
SYSTEM_SECRETS = """/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/pki/tls/private
    /etc/letsencrypt /etc/NetworkManager /etc/wireguard /etc/kubernetes /etc/krb5.keytab /etc/environment"""


class Provisions:
    """One harness's. Making one blocks."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self._workspace = workspace = str(config.workspace)
        self.readable, self.writable = (
            [str((config.workspace / path.expanduser()).resolve()) for path in paths]
            for paths in (settings.readable, settings.writable)
        )
        for path in (path for path in self.readable + self.writable if not os.path.exists(path)):
            raise UsageError(f"{path}, which the sandbox's settings name, does not exist.")
        self.packages = find_packages(workspace) if settings.allow_packages else Packages()
        self.allowed = AllowList([*settings.allow_hosts, *self.packages.hosts])
        named = [*settings.allow_hosts, *["package indexes"] * settings.allow_packages]
        self.reach = f"network only to {', '.join(named)}" if named else "no network"
        """In words for the model."""

        self._temporary = tempfile.TemporaryDirectory(prefix="harness-sandbox-", ignore_cleanup_errors=True)
        self.folder = os.path.realpath(self._temporary.name)
        """Where `file` writes."""
        personal = [each for each in configuration.settings_for(None, workspace) if each[0] != "core.excludesfile"]
        personal.append(("safe.directory", "*"))  # A container's engine makes the folders above the workspace as root.
        self.git_configuration = self.file("gitconfig", configuration.as_file(personal))
        self.files = [Bind(self.git_configuration, f"{INSIDE}/gitconfig")]
        """Configuration files with no credentials in them, and where programs look for each."""
        for number, (path, content) in enumerate(self.packages.files.items()):
            self.files.append(Bind(self.file(f"packages-{number}", content), path))

        # Never the user's own caches, nor another workspace's: a command could put its own code in a cached package.
        caches = Path(os.path.realpath(config.home), CACHE_FOLDER, sha256(os.fsencode(workspace)).hexdigest()[:16])
        names = CACHES if settings.allow_packages else ()
        self.caches = [Bind(str(caches / name), f"{INSIDE}/caches/{name}", True) for name in names]
        """Folders that last from one session to the next."""
        for cache in self.caches:
            private_folder(Path(cache.source))
        if self.caches:  # Cargo keeps its downloads and its configuration in one folder.
            own = [content for path, content in self.packages.files.items() if inside(path, cargo_home())]
            with suppress(IsADirectoryError):
                Folder(str(caches / "cargo")).write("config.toml", own[0] if own else None)

    def close(self) -> None:
        """Remove the temporary files."""
        self._temporary.cleanup()

    def file(self, name: str, content: bytes) -> str:
        """Make a file that lasts until `close`, and that no command can change. Returns its path."""
        Folder(self.folder).write(name, content)
        os.chmod(path := f"{self.folder}/{name}", 0o755)
        return path

    def gateway(self) -> Gateway:
        """A new one, for a session."""
        return Gateway(self.allowed)

    def variables(self, temporary: str, *, mounted: bool = True) -> dict[str, str]:
        """For commands with this temporary folder. Unless `files` and `caches` are mounted, they name the sources."""
        variables = {"TMPDIR": temporary, "XDG_CACHE_HOME": f"{temporary}/.cache"}
        variables["GIT_CONFIG_GLOBAL"] = f"{INSIDE}/gitconfig" if mounted else self.git_configuration
        variables["npm_config_cache"] = f"{temporary}/.cache/npm"
        if not mounted:
            names = {"pip.conf": "PIP_CONFIG_FILE", "uv.toml": "UV_CONFIG_FILE", ".npmrc": "npm_config_userconfig"}
            names["env"] = "GOENV"
            variables |= {names[name]: f.source for f in self.files if (name := os.path.basename(f.target)) in names}
        if not self.allowed.hosts:  # These would try again and again, for a minute or more.
            variables |= {"PIP_RETRIES": "0", "UV_HTTP_RETRIES": "0", "npm_config_fetch_retries": "0"}
        for cache in self.caches:
            variables[CACHES[os.path.basename(cache.source)]] = cache.target if mounted else cache.source
        # The cache is another mount than the workspace, so uv could not link from it.
        return self.packages.variables | variables | ({"UV_LINK_MODE": "copy"} if self.caches else {})

    def shown(self, rules: Rules, writable: list[str]) -> list[str]:
        """The paths outside the workspace that a command on this machine may read."""
        packages = [path for path in self.packages.readable if not is_too_broad(os.path.realpath(path))]
        wanted = [*SYSTEM.split(), *toolchains(), *rules.roots, *packages, *self.readable]
        return [path for path in existing(wanted) if not can_be_redirected(path, [*writable, *self.writable])]

    def private(self, rules: Rules) -> list[str]:
        """The paths that it must not read, even where they lie in one that it may."""
        return existing([*rules.private, *SYSTEM_SECRETS.split(), os.path.expanduser("~")])


def can_be_redirected(path: str, writable: list[str]) -> bool:
    """A command could turn `.venv/bin`, which is on the PATH, into a link to any folder that it wants to see."""
    steps = [os.path.realpath(step) for step in (Path(path), *Path(path).parents)]
    return any(inside(step, top) for step in steps for top in writable)


def toolchains() -> Iterator[str]:
    """The folders on the PATH with their libraries, and the usual places of compilers in the home folder."""
    home = os.path.expanduser("~")
    yield from (os.path.join(home, name) for name in TOOLCHAINS.split())
    for folder in (os.path.normpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)):
        if not inside(home, folder) and folder != "/tmp":
            yield folder
            if os.path.basename(folder) == "bin":
                yield from (os.path.join(os.path.dirname(folder), name) for name in BESIDE_BIN)


def existing(paths: Iterable[str]) -> list[str]:
    """Those that exist."""
    return [path for path in paths if os.path.exists(path)]
