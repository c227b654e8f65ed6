"""The configuration that git has in a sandbox: the repository's without credentials, and the user's name."""

import os
import re
from collections.abc import Iterable

from harness_plugin_files.programs import listed_by

Setting = tuple[str, str]

PERSONAL = re.compile(r"user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|pull\.(rebase|ff)")
"""What is taken from the user's and the system's files."""
LEFT_OUT = re.compile(
    r"(include|includeif|credential)\..*|.*(extraheader|password|pass|token|secret|gpgsign)"
    r"|extensions\.worktreeconfig|core\.(fsmonitor|splitindex)"
)
"""Includes are resolved already, and the keys for signing are not in the sandbox."""
ADDED = [("gc.auto", "0"), ("maintenance.auto", "false")]
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]+@")


def settings_for(git_folder: str | None, workspace: str) -> list[Setting]:
    """Those for a repository, or with None, those that hold in any."""
    command = ["git", f"--git-dir={git_folder or os.devnull}", "config", "--list", "--show-scope", "-z"]
    fields, settings = listed_by(command, os.sep, workspace) or [], []
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = setting.partition("\n")
        is_wanted = scope in ("local", "worktree") or PERSONAL.fullmatch(key)
        if is_wanted and not LEFT_OUT.fullmatch(key) and not _USER_IN_URL.search(key):
            value = value if value.startswith("ssh://") else _USER_IN_URL.sub("", value)
            settings.append((key, value if has_value else "true"))
    return settings + ADDED


def as_file(settings: Iterable[Setting]) -> bytes:
    """In the syntax of git-config(1)."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        header = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
