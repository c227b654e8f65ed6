"""Which paths are confined, protected, secret or the harness's own. Approvals and sandboxes use these too.

Paths here are absolute strings with their symlinks resolved. Names are compared without case, because
`.GIT` is `.git` on most Macs.
"""

import fnmatch
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from harness_core import Action, Effect, Run, ToolError, Verdict
from harness_plugin_files.globs import Globs
from harness_plugin_files.settings import Settings
from harness_plugin_files.walk import with_slashes

PROTECTED_NAMES = (
    *(".git", ".harness", ".agents", ".claude", "harness.toml", ".mcp.json", "mcp.json"),
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "SKILL.md"),
)
"""Files and folders, at any depth, that instruct an agent or can make a program run."""

_SECRET_FILES = """
    .env .env.* .env-* *.env .envrc .dev.vars *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    id_rsa* id_dsa* id_ecdsa* id_ed25519* .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials
    .vault-token .s3cfg .*_history credentials credentials.json credentials.toml credentials.y*ml kubeconfig
    secrets.json secrets.toml secrets.y*ml client_secret*.json service*account*.json *.tfstate *.tfstate.backup *.tfvars
"""
_PUBLIC_FILES = "*.example *.sample *.template *.dist *.pub example.env sample.env cacert.pem"
_SECRET_FOLDER = re.compile(
    r"/(\.ssh|\.gnupg|\.aws|\.azure|\.kube|\.password-store|\.config/(gcloud|gh)|\.docker/config\.json)(/|$)"
)
GIT_CREDENTIAL = re.compile(rb"https?://[^/\s]+@|extraheader|(password|token)\s*[=\n]", re.IGNORECASE)


def _any_of(globs: str) -> Callable[[str], object]:
    """A test of a name in lower case. Every file of a search meets it, and `endswith` is far quicker than `.*`."""
    endings = tuple(glob[1:] for glob in globs.split() if glob.startswith("*") and "*" not in glob[1:])
    others = [glob for glob in globs.split() if not (glob.startswith("*") and glob[1:] in endings)]
    match = re.compile("|".join(map(fnmatch.translate, others))).match
    return lambda name: name.endswith(endings) or match(name)


_SECRET_FILE, _PUBLIC_FILE = _any_of(_SECRET_FILES), _any_of(_PUBLIC_FILES)
_PROTECTED = {name.lower() for name in PROTECTED_NAMES}


def inside(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies under it."""
    return path == folder or path.startswith(folder if folder.endswith(os.sep) else folder + os.sep)


def is_too_broad(workspace: str) -> bool:
    """Whether it is the home folder, a folder above that, or the root of a drive."""
    return workspace == os.path.dirname(workspace) or inside(os.path.realpath(os.path.expanduser("~")), workspace)


def is_protected_name(name: str) -> bool:
    return name.lower().rstrip(". ") in _PROTECTED  # Windows drops the dots and spaces.


class Rules:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.workspace = str(run.workspace)
        plugin = run.harness.plugins.get("files")
        settings = plugin.settings if plugin else None
        self.settings = settings if isinstance(settings, Settings) else run.harness.config.resolve("files", Settings)
        self._protected, self._secret = Globs(self.settings.protected), Globs(self.settings.secret)
        self.withheld: list[Globs] = []
        """More paths to treat as secret. A policy that denies reading some puts them here: searches skip them."""

    @classmethod
    def of(cls, run: Run) -> "Rules":
        if cls not in run.state:
            run.state[cls] = cls(run)
        rules: Rules = run.state[cls]
        return rules

    @property
    def roots(self) -> list[str]:
        return [os.path.realpath(root) for root in self._run.readable_roots]

    @cached_property
    def too_broad(self) -> bool:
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
    def _private_in_lower_case(self) -> tuple[str, ...]:
        return tuple(path.lower() for path in self.private)

    @cached_property
    def protected_at_top(self) -> list[str]:
        """The protected paths that have a fixed place, whether or not they exist. These are not resolved."""
        trusted = [name for p in self._run.harness.plugins.active for name in getattr(p.instance, "trusted_files", ())]
        return [os.path.join(self.workspace, name) for name in dict.fromkeys((*PROTECTED_NAMES, *trusted))]

    def protected_targets(self) -> list[str]:
        """Where those lead, and the readable roots inside the workspace: they hold skills."""
        paths = [*map(os.path.realpath, self.protected_at_top), *self.roots]
        return [path for path in paths if inside(path, self.workspace) and path != self.workspace]

    def relative(self, path: str) -> str:
        """The path from the workspace, with `/`; outside it, the whole path."""
        if not inside(path, self.workspace):
            return with_slashes(path)
        return with_slashes(path[len(self.workspace) :].lstrip(os.sep)) or "."

    def is_readable(self, path: str) -> bool:
        return inside(path, self.workspace) or any(inside(path, root) for root in self.roots)

    def is_private(self, path: str, *, reading: bool = True) -> bool:
        """A workspace or a readable root that lies within a private folder is not private itself."""
        lower = path.lower()
        if not lower.startswith(self._private_in_lower_case):  # Nearly every file of a search.
            return False
        for private in self.private:
            if inside(lower, private.lower()):
                places = [self.workspace, *(self.roots if reading else ())]
                if not any(inside(path, place) and not inside(private, place) for place in places):
                    return True
        return False

    def is_secret(self, path: str) -> bool:
        """Whether it is a file that usually holds secrets, or a folder of them."""
        lower = with_slashes(path).lower()
        name = lower[lower.rfind("/") + 1 :]
        if _SECRET_FILE(name) and not _PUBLIC_FILE(name) and not os.path.isdir(path):
            return True
        if name == "config" and "/.git/" in lower and os.path.isfile(path):
            return bool(GIT_CREDENTIAL.search(Path(path).read_bytes()))
        if "/." in lower and _SECRET_FOLDER.search(lower):
            return True
        if not (self.settings.secret or self.withheld):
            return False
        return any(globs.covers(self.relative(path), os.path.isdir(path)) for globs in (self._secret, *self.withheld))

    def is_hidden(self, path: str) -> bool:
        """Whether its content must not be shown without a confirmation."""
        return self.is_secret(path) or self.is_private(path)

    def is_listed_as_protected(self, path: str) -> bool:
        """Whether the user's own patterns cover it."""
        return bool(self.settings.protected) and self._protected.covers(self.relative(path), os.path.isdir(path))

    def is_protected(self, path: str) -> bool:
        return (
            any(map(is_protected_name, self.relative(path).split("/")))
            or self.is_listed_as_protected(path)
            or any(inside(path.lower(), target.lower()) for target in self.protected_targets())
        )

    def action(self, effect: Effect, given: str, *, follow: bool = True) -> Action:
        """The description of a call on a path as the model gave it. Without `follow`, a link stands for itself."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL character.")
        named = os.path.join(self.workspace, os.path.expanduser(given) if given.startswith("~/") else given)
        folder, name = os.path.split(named.rstrip(os.sep) or named)
        link = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        if not follow or not os.path.islink(link):
            return Action(effect, [link])
        # Policies see only the target, whose name may say nothing of what the link is for.
        sensitive = self.is_secret(link) or (effect == "write" and self.is_protected(link))
        return Action(effect, [os.path.realpath(link)], approval=sensitive or None)

    def verdict(self, action: Action) -> Verdict | None:
        if action.effect == "session":
            return None
        writing = action.effect == "write"
        for path in action.paths:
            if not (inside(path, self.workspace) if writing else self.is_readable(path)):
                return Verdict("deny", f"{path} is outside the workspace ({self.workspace}).")
        for path in action.paths:
            if self.is_private(path, reading=not writing):
                return Verdict("confirm", f"{self.relative(path)} is the harness's own data or configuration.")
            if self.is_secret(path) and (not writing or os.path.lexists(path)):
                return Verdict("confirm", f"{self.relative(path)} usually holds secrets.")
            if writing and self.is_protected(path):
                return Verdict("confirm", f"{self.relative(path)} is protected: it steers git or an agent.")
        if writing and self.too_broad:
            return Verdict("ask", f"The workspace is all of {self.workspace}, so every write asks.")
        return None
