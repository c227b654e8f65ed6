"""The variables that a command gets. The host's are passed on by a list, so an unknown secret stays behind."""

import fnmatch
import os
import re
from collections.abc import Iterable

from harness_core import SECRET_NAME, Redactor, without_password
from harness_plugin_shell.settings import Settings

PASSED_ON = """
    PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* LOCPATH TZ TMPDIR CI XDG_* DISPLAY WAYLAND_DISPLAY SSH_AUTH_SOCK
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_* *_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_AUTHOR_* GIT_COMMITTER_*
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT DEVELOPER_DIR
    VIRTUAL_ENV PYTHONPATH PYENV_* CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_EXE MAMBA_ROOT_PREFIX
    PIP_*INDEX_URL PIP_CONFIG_FILE PIP_TRUSTED_HOST PIP_CERT UV_*INDEX UV_*INDEX_URL UV_*_DIR UV_PYTHON
    NODE_PATH NODE_ENV NVM_* PNPM_HOME VOLTA_HOME BUN_INSTALL NPM_CONFIG_REGISTRY NPM_CONFIG_PREFIX
    GOPATH GOROOT GOBIN GOCACHE GOMODCACHE GOFLAGS GOPROXY GOPRIVATE GOSUMDB CARGO_HOME CARGO_TARGET_DIR RUSTUP_*
    JAVA_HOME MAVEN_HOME GRADLE_USER_HOME ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_* ASDF_* NIX_PATH
"""
UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
}


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)


_PASSED_ON = _any_of(PASSED_ON.split())


def inherited(redactor: Redactor) -> dict[str, str]:
    """The host's variables that are on the list, and hold no secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if _PASSED_ON.match(name)
        and not SECRET_NAME.search(name)
        and (name in ("PATH", "HOME") or without_password(redactor.text(value)) == value)
    }


def chosen(settings: Settings) -> dict[str, str]:
    """The variables that the harness and the settings give every command."""
    wanted = _any_of(settings.pass_env)
    passed = {name: value for name, value in os.environ.items() if wanted.match(name)}
    secret = {name: value.get_secret_value() for name, value in settings.secret_env.items()}
    return UNATTENDED | passed | settings.env | secret
