"""The paths that are protected or secret by name alone. The functions take folded text, with `/`."""

import fnmatch
import re
from collections.abc import Callable
from functools import cache

__all__ = ["PARENT_NAMES"]

_PROTECTED_FOR_AGENTS = """
    .harness .agents .claude .codex .cursor .gemini harness.toml .mcp.json mcp.json
    agents.md agents.override.md claude.md claude.local.md skill.md
"""
_RUN_BY_OTHER_PROGRAMS = """
    .git .githooks .husky .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml lefthook-local.yml
    .envrc .vscode/tasks.json .vscode/settings.json .devcontainer .devcontainer.json sitecustomize.py usercustomize.py
    .github/workflows .github/actions .gitea/workflows .forgejo/workflows .gitlab-ci.yml .circleci .buildkite
    .travis.yml .drone.yml .woodpecker .woodpecker.yml jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml
"""
_PROTECTED = {*_PROTECTED_FOR_AGENTS.split(), *_RUN_BY_OTHER_PROGRAMS.split()}
_PROTECTED_ENDINGS = (".pth", ".code-workspace")

_SECRET_FILES = """
    .env .env.* .env-* *.env .envrc .dev.vars *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    id_rsa* id_dsa* id_ecdsa* id_ed25519* .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials
    .vault-token .s3cfg .*_history credentials credentials.json credentials.toml credentials.y*ml kubeconfig
    secrets.json secrets.toml secrets.y*ml client_secret*.json service*account*.json *.tfstate *.tfstate.backup *.tfvars
"""
_PUBLIC_FILES = "*.example *.sample *.template *.dist *.pub example.env sample.env cacert.pem"
_SECRET_FOLDERS = ".ssh .gnupg .aws .azure .kube .password-store .config/gcloud .config/gh .docker/config.json"
_IN_SECRET_FOLDER = f"/({'|'.join(map(re.escape, _SECRET_FOLDERS.split()))})(/|$)"

_IN_LIBRARY = r"""(?x)
    ^/(usr/(local/)?(include|lib(32|64|exec)?|share|src|go)|opt/homebrew|nix/store|home/linuxbrew|library/developer
          |applications/xcode\.app)/
      | /(site-packages|dist-packages|node_modules|lib/python3[\d.]*|\.cargo/registry/src|\.rustup/toolchains|pkg/mod
          |\.m2/repository|lib/ruby|\.gem/ruby|\.nuget/packages)/"""

PARENT_NAMES = {name.partition("/")[0] for name in (*_PROTECTED, *_SECRET_FOLDERS.split()) if "/" in name}
"""Folders such as `.github`, of which only a part is protected or secret."""


@cache
def _any_of(globs: str) -> Callable[[str], object]:
    """A test of a name. Every file of a search meets it, and `endswith` is far quicker than `.*`."""
    endings = tuple(glob[1:] for glob in globs.split() if glob.startswith("*") and "*" not in glob[1:])
    others = [glob for glob in globs.split() if not (glob.startswith("*") and glob[1:] in endings)]
    match = re.compile("|".join(map(fnmatch.translate, others))).match
    return lambda name: name.endswith(endings) or match(name)


def is_protected_name(parent: str, name: str) -> bool:
    """Whether a file or folder of this name, in a folder called `parent`, steers an agent or runs unasked."""
    name = name.rstrip(". ")  # Windows drops these.
    if parent in PARENT_NAMES and f"{parent}/{name}" in _PROTECTED:
        return True
    return name in _PROTECTED or name.endswith(_PROTECTED_ENDINGS)


def is_secret_name(name: str) -> bool:
    """Whether a file of this name usually holds secrets."""
    return bool(_any_of(_SECRET_FILES)(name)) and not _any_of(_PUBLIC_FILES)(name)


def is_in_library(path: str) -> bool:
    """Whether it is, or lies in, a folder of installed libraries or system headers."""
    return bool(re.search(_IN_LIBRARY, f"{path}/"))


def is_in_secret_folder(path: str) -> bool:
    """Whether it is a folder such as `.ssh`, or lies in one."""
    return "/." in path and bool(re.search(_IN_SECRET_FOLDER, path))
